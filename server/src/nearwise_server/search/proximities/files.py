"""Proximities on disk, which the processes of one machine map and so share. Only ever a cache.

A file is named after the very positions that it was measured between, so it is never stale.
"""

import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128, xxh3_128_digest

from nearwise_server.cache_folder import checked_body, write_checked
from nearwise_server.index.files import code_version
from nearwise_server.index.inverted_file import features_with, word_number
from nearwise_server.index.segment import Segment
from nearwise_server.kernel.structs import Shorts
from nearwise_server.model.folders import locked
from nearwise_server.search.proximities.kept import Subject

# A smaller proximity counts as this large, which bounds their number.
LEAST_BYTES = 1 << 16


def name_of(objects: Segment, features: Segment, subject: Subject) -> str:
    index, outlines = features.inverted_file, features.inverted_file.outlines
    holders = features_with(index, word_number(index, subject.word), subject.in_text)
    positions: list[NDArray[Any]] = [
        objects.index.positions,
        index.positions.reshape(-1, 3)[holders],
    ]
    if outlines.shape_count:
        positions += [
            outlines.shapes[holders],
            outlines.forest.starts,
            outlines.vertices,
            outlines.joins,
        ]
    digest = xxh3_128(code_version() + bytes([outlines.planar, subject.rank]))
    digest.update(subject.streets.encode())
    for values in positions:
        digest.update(xxh3_128_digest(values.data))
    return digest.hexdigest()


def shared(path: Path, measure: Callable[[], Shorts], most_bytes: int) -> Shorts:
    """What the file holds, which one process measures. Without a disk, each does."""
    codes = _mapped(path)
    with suppress(OSError):
        if codes is None:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with locked(path.parent):
                codes = _mapped(path)
                if codes is None:
                    codes = measure()
                    _make_room(path.parent, most_bytes - codes.nbytes)
                    write_checked(path, codes.tobytes())
                    if (mapped := _mapped(path)) is not None:
                        codes = mapped
        # Which marks it as lately used.
        os.utime(path)
    return measure() if codes is None else codes


def _mapped(path: Path) -> Shorts | None:
    try:
        with path.open("rb") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except OSError, ValueError:
        return None
    codes = checked_body(memory)
    return None if codes is None else np.frombuffer(codes, np.uint16)


def _make_room(folder: Path, room: int) -> None:
    """Processes that have a file mapped keep it until they let go."""
    files = {path: path.stat() for path in folder.iterdir()}
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        room -= max(files[path].st_size, LEAST_BYTES)
        if room < 0:
            path.unlink()
