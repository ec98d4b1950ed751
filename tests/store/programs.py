"""Finding and waiting for the outside programs that some tests run."""

import os
import shutil
import time

import pytest


def unavailable(why):
    """CI installs everything, so a skip there would hide a check."""
    if os.environ.get("CI") == "true":
        pytest.fail(why)
    pytest.skip(why)


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
