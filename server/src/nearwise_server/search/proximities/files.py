"""Proximities on disk, which the processes of one machine map and so share. Only ever a cache.

A file is named after the very positions and ids that it was measured between, so it is never stale.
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
from nearwise_server.kernel.structs import Bytes
from nearwise_server.model.folders import locked
from nearwise_server.search.proximities.kept import LEAST_BYTES, Subject

# Of the file that names the nearest features, beside that of the codes.
NEAREST_SUFFIX = ".nearest"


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
    # Ids decide between features that are equally near.
    for buffer in features.array("id").take(holders).buffers()[1:]:
        digest.update(xxh3_128_digest(buffer))
    return digest.hexdigest()


def shared(path: Path, measure: Callable[[], Bytes], most_bytes: int) -> Bytes:
    """What the file holds, which one process measures. Without a disk, each does."""
    content = _mapped(path)
    with suppress(OSError):
        if content is None:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with locked(path.parent):
                content = _mapped(path)
                if content is None:
                    content = measure()
                    write_checked(path, content.tobytes())
                    if (mapped := _mapped(path)) is not None:
                        content = mapped
                    _trim(path.parent, most_bytes)
        # Which marks it as lately used.
        os.utime(path)
    return measure() if content is None else content


def _mapped(path: Path) -> Bytes | None:
    try:
        with path.open("rb") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except OSError, ValueError:
        return None
    content = checked_body(memory)
    return None if content is None else np.frombuffer(content, np.uint8)


def _trim(folder: Path, room: int) -> None:
    """Processes that have a file mapped keep it until they let go."""
    files = {path: path.stat() for path in folder.iterdir()}
    for path in sorted(
        files, key=lambda path: (path.suffix == NEAREST_SUFFIX, -files[path].st_mtime)
    ):
        room -= max(files[path].st_size, LEAST_BYTES)
        if room < 0:
            path.unlink()
