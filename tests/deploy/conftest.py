import re
import subprocess
from pathlib import Path

import pytest

from benchmarks.harness import free_port
from tests.store.programs import eventually, program

NGINX = Path(__file__).parents[2] / "deploy/nginx"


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


@pytest.fixture
def start_nginx(background, tmp_path):
    """Runs the shipped configuration before three replicas, and gives its address."""
    nginx = program("nginx")

    def start(replicas):
        address, site = f"127.0.0.1:{free_port()}", (NGINX / "nearwise.conf").read_text()
        site = re.sub(r"10\.0\.0\.(\d):50051", lambda found: replicas[int(found[1]) - 1], site)
        (tmp_path / "nearwise.conf").write_text(site.replace("127.0.0.1:50050", address))
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{module}_temp_path {tmp_path}/{module};" for module in modules)
        whole = (NGINX / "nginx.conf").read_text()
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/nginx.pid;\n"
            + whole.replace("http {", f"http {{ access_log off; {paths}")
        )
        background(nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf")
        eventually((tmp_path / "nginx.pid").exists)
        return address

    return start
