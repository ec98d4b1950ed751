"""Runs a function in a process of its own, for a library that would keep the GIL too long."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import cast

from nearwise_server.model.errors import UserError


def run_apart[T](function: Callable[..., T], *arguments: object) -> T:
    """multiprocessing would run the program's main module again."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        pickle.dump((function, arguments), child.stdin)
        child.stdin.close()
        result, refusal = pickle.load(child.stdout)
    if refusal:
        raise refusal
    return cast(T, result)


def _answer() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    outcome: tuple[object, UserError | None]
    try:
        outcome = function(*arguments), None
    except UserError as refusal:
        outcome = None, refusal
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _answer()
