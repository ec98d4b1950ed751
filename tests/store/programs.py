"""Finding and waiting for the outside programs that some tests run."""

import os
import time

import pytest

from benchmarks.harness import find_program


def unavailable(why):
    """CI installs everything, so a skip there would hide a check."""
    if os.environ.get("CI") == "true":
        pytest.fail(why)
    pytest.skip(why)


def program(name, *folders):
    try:
        return find_program(name, *folders)
    except FileNotFoundError as error:
        unavailable(str(error))


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
