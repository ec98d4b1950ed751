"""Files that exist only as open descriptors. No cleaner can remove them, and no kill leaks them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import reduction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


class NamelessFolder:
    """Pickles into a process that is being spawned."""

    def __init__(self, folder: Path):
        """The caller removes `folder`."""
        self._descriptors = {
            path.relative_to(folder): os.open(path, os.O_RDONLY)
            for path in folder.rglob("*")
            if path.is_file()
        }

    def __getstate__(self) -> dict[Path, Any]:
        return {name: reduction.DupFd(each) for name, each in self._descriptors.items()}

    def __setstate__(self, state: dict[Path, Any]) -> None:
        self._descriptors = {name: each.detach() for name, each in state.items()}

    @contextmanager
    def named(self) -> Iterator[Path]:
        """A folder of links to the files, good in this process."""
        with TemporaryDirectory(prefix="nearwise-") as folder:
            for name, descriptor in self._descriptors.items():
                link = Path(folder, name)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(f"/dev/fd/{descriptor}")
            yield Path(folder)
