import subprocess

import pytest


@pytest.fixture
def background(tmp_path):
    """Starts a program, with its output in a log, and stops it after the test."""
    processes = []

    def start(*command):
        with (tmp_path / f"background-{len(processes)}.log").open("w") as log:
            processes.append(subprocess.Popen(command, stdout=log, stderr=log))

    yield start
    for process in processes:
        process.terminate()
        process.wait()
