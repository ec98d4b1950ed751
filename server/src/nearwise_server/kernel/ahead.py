"""Compiles large kernels in other processes before they are called, so that all cores help.

The results come back through the cache. Whatever becomes of those processes, the worst that can
happen is that the caller compiles a kernel itself.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# The largest kernel takes as long as all others together, so more would only use memory.
_MOST_PROCESSES = 2


def compile_ahead(names: Sequence[str], cache: Path) -> None:
    """Each name is `module:kernel`. They are taken in order, until this process ends."""
    command = [sys.executable, "-P", "-m", __name__, *names]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NEARWISE_CACHE_DIR": str(cache),
    }
    spare_cores = (os.process_cpu_count() or 1) - 1
    for _ in range(min(spare_cores, len(names), _MOST_PROCESSES)):
        with suppress(OSError):
            child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            threading.Thread(target=_reap, args=[child], daemon=True).start()


def _reap(child: subprocess.Popen[bytes]) -> None:
    with child:
        child.wait()


def _end_with_parent() -> None:
    """The pipe closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for name in sys.argv[1:]:
        module, kernel = name.split(":")
        getattr(import_module(module), kernel).compile_if_unclaimed()
    # Freeing all that the compiler made would take a second.
    os._exit(0)
