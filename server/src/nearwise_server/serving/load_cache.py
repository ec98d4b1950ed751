"""Keeps the index of plain files, so that the next run on the same files starts at once.

An entry is a folder that is named after all that went into it, and appears whole by a rename.
Nothing here is needed: a cache that is damaged, full, read-only or busy costs only time.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh3_128

from nearwise_server.cache_folder import (
    libraries_version,
    private_folder,
    read_checked,
    sources_version,
    write_checked,
)
from nearwise_server.model.errors import UserError
from nearwise_server.model.folders import locked

if TYPE_CHECKING:
    from nearwise_server.index.snapshot import Snapshot

MAX_BYTES, MAX_ENTRIES = 4 << 30, 32
_INDEX, _MESSAGES, _DRAFT = "index", "messages", "draft"


class Fingerprint(NamedTuple):
    key: str
    # When each file last changed. It tells of a change that was undone, which the key cannot.
    changed: list[int]


def fingerprint(settings: object, list_paths: Callable[[], list[Path]]) -> Fingerprint | None:
    """Of the code, the settings and the files' content. None if a file cannot be read twice."""
    try:
        paths, changed = list_paths(), []
        digest = xxh3_128(repr((settings, paths, libraries_version(), sources_version())).encode())
        for path in paths:
            about = path.stat()
            if not stat.S_ISREG(about.st_mode):
                return None
            changed.append(about.st_ctime_ns)
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, xxh3_128).digest())
    except OSError, UserError:
        return None
    return Fingerprint(digest.hexdigest(), changed)


def find(key: str) -> tuple[Snapshot, list[str]] | None:
    """The index, and what was said as its files were read."""
    try:
        entry = private_folder("loads") / key
        os.utime(entry)
    except OSError:
        return None
    from nearwise_server.index import files

    with suppress(files.UnusableIndex):
        if messages := read_checked(entry / _MESSAGES):
            return files.load(entry / _INDEX), json.loads(messages)
    return None


def keep(key: str, snapshot: Snapshot, messages: list[str]) -> None:
    from nearwise_server.index import files

    tables = (one.parts[0].segment.rows.table for one in snapshot.collections.values())
    if sum(table.get_total_buffer_size() for table in tables) > MAX_BYTES:
        return
    with suppress(OSError), _sole_writer() as folder:
        draft = folder / _DRAFT
        # One that is here already is of a run that was killed.
        _remove(draft)
        try:
            files.save(snapshot, draft / _INDEX)
            write_checked(draft / _MESSAGES, json.dumps(messages).encode())
            if _size(draft) <= MAX_BYTES:
                _remove(folder / key)
                _make_room(folder, draft)
                draft.rename(folder / key)
        finally:
            _remove(draft)


@contextmanager
def _sole_writer() -> Iterator[Path]:
    """Raises rather than waits, since the other run may be suspended."""
    folder = private_folder("loads")
    with locked(folder, wait=False):
        yield folder


def _make_room(folder: Path, draft: Path) -> None:
    """Those used longest ago go. A process that has one mapped keeps it until it lets go."""
    others = sorted(set(folder.iterdir()) - {draft}, key=lambda entry: -entry.stat().st_mtime_ns)
    total = _size(draft)
    for count, entry in enumerate(others, 2):
        total += _size(entry)
        if total > MAX_BYTES or count > MAX_ENTRIES:
            _remove(entry)


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in entry.rglob("*"))


def _remove(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
