"""A first run shares its compiling with other processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

# `large` notes each process that compiles it, and then waits for as long as the file `hold` exists.
KERNELS = f"""
import os, pathlib, time
from numba.extending import overload
from nearwise_server.kernel.compiler import helper, kernel
from nearwise_server.kernel.structs import Ints

def noted():
    pass

@overload(noted)
def _note():
    with open("compilers", "a") as file:
        print(os.getpid(), file=file)
    while os.path.exists("hold"):
        time.sleep(0.01)
    return lambda: None

@helper
def bulk(number):
    # numba drops what cannot be reached, so only the bytecode is long.
    if noted is None:
        {"; ".join(["number += 1"] * 300)}
    return number

@kernel
def small(number: int) -> int:
    return number + 1

@kernel
def large(number: int) -> int:
    noted()
    return bulk(number) + bulk(0) + bulk(number=0)

@kernel
def spare(number: int) -> int:
    return bulk(number)

@kernel
def misdeclared(table: Ints) -> int:
    return bulk(table[0, 0])
"""
PROGRAM = """
import os, sys
os.process_cpu_count = lambda: 2
import numpy, kernels
print(kernels.small(1), flush=True)
sys.stdin.readline()
print(kernels.large(5), kernels.misdeclared(numpy.full((1, 1), 7)))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "compilers").touch()
    return tmp_path


@contextmanager
def started(folder):
    environment = {"NEARWISE_CACHE_DIR": str(folder / "cache"), "NUMBA_DISABLE_JIT": "0"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-W", "error", "-c", PROGRAM]
    with psutil.Popen(command, cwd=folder, env=os.environ | environment, text=True, **pipes) as run:
        try:
            assert run.stdout.readline() == "2\n", run.stderr.read()
            yield run
        finally:
            (folder / "hold").unlink(missing_ok=True)


def finish(run):
    assert run.communicate("\n", timeout=60) == ("5 7\n", "")


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def compilers(folder):
    return [int(line) for line in (folder / "compilers").read_text().split()]


def held_child(folder, run):
    until(lambda: compilers(folder))
    [child] = run.children()
    assert compilers(folder) == [child.pid]
    return child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_large_kernel_is_compiled_once_for_all_runs_before_it_is_called(folder):
    (folder / "hold").touch()
    with started(folder) as first:
        child = held_child(folder, first)
        with started(folder) as second:
            # With `small` in the cache, it has had no reason to start anything.
            assert not second.children()
            print(file=second.stdin, flush=True)
            # While it waits for `large` it compiles the others, and the misdeclared one fails.
            until(lambda: any(folder.rglob("spare-*")))
            (folder / "hold").unlink()
            finish(second)
        finish(first)
    assert compilers(folder) == [child.pid]


def test_a_run_compiles_for_itself_what_its_child_died_on(folder):
    (folder / "hold").touch()
    with started(folder) as run:
        child = held_child(folder, run)
        child.send_signal(signal.SIGINT)
        until(lambda: not child.is_running())
        (folder / "hold").unlink()
        finish(run)
    assert compilers(folder) == [child.pid, run.pid]


def test_the_child_ends_with_a_run_that_is_killed(folder):
    (folder / "hold").touch()
    with started(folder) as run:
        child = held_child(folder, run)
        run.kill()
        until(lambda: has_ended(child))


def test_no_child_is_started_where_the_cache_cannot_be_written(folder):
    (folder / "cache").touch()
    with started(folder) as run:
        assert not run.children()
        finish(run)
    assert compilers(folder) == [run.pid]


PRECOMPILED = """
import runpy, nearwise_server.serving.worker, nearwise_server.store.live
from nearwise_server.kernel.dispatch import _KERNELS
runpy.run_path(nearwise_server.precompile.__file__, run_name="__main__")
print([kernel for kernel in _KERNELS if not kernel.signatures])
largest = max(_KERNELS, key=lambda kernel: kernel.size)
print(largest.__name__, largest.signatures == [largest.declared])
"""


def test_precompiling_leaves_no_kernel_out_and_the_largest_can_be_compiled_ahead():
    command, environment = [sys.executable, "-c", PRECOMPILED], {"NUMBA_DISABLE_JIT": "0"}
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    assert printed.splitlines() == ["[]", "_run_slice True"]
