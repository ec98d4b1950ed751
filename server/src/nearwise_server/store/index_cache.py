"""Merged indexes on disk, which the processes of one machine map and so share.

A folder is named after the log position that it holds, and appears whole by a rename.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearwise_server.index.files import UnusableIndex, load, save
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.store.folders import locked
from nearwise_server.store.log import Position

_NAME = re.compile(r"(\d+)-(\w+)")
_DRAFT = "draft"


class IndexCache:
    def __init__(self, folder: Path):
        self.folder = folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this to load, build or save, so that a machine builds each index once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            yield

    def newest(self) -> Position | None:
        names = (_NAME.fullmatch(path.name) for path in self.folder.glob("*"))
        return max((Position(int(name[1]), name[2]) for name in names if name), default=None)

    def load(self, position: Position) -> Snapshot | None:
        """None if the files are damaged, or of another version's layout."""
        try:
            return load(self._path(position))
        except UnusableIndex:
            return None

    def save(self, merged: Snapshot, position: Position) -> Snapshot:
        """Returns the same data, mapped from the new files."""
        draft = self.folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        try:
            save(merged, draft)
            self.discard(position)
            draft.rename(self._path(position))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        # Processes that have the older files mapped keep them until they let go.
        for path in self.folder.iterdir():
            if _NAME.fullmatch(path.name) and path != self._path(position):
                shutil.rmtree(path, ignore_errors=True)
        return load(self._path(position))

    def discard(self, position: Position) -> None:
        shutil.rmtree(self._path(position), ignore_errors=True)

    def _path(self, position: Position) -> Path:
        return self.folder / f"{position.revision}-{position.stamp}"
