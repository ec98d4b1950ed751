"""Saves a snapshot as files that processes map, and so share. They are only ever a cache."""

import hashlib
import json
import mmap
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash

from nearwise_server.index.collection import Collection
from nearwise_server.index.gaps import Gaps
from nearwise_server.index.inverted_file import InvertedFile
from nearwise_server.index.object_tree import ObjectTree
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kernel.strings import StringTable
from nearwise_server.kernel.structs import Struct
from nearwise_server.model.rows import Box, Kind, Rows

_ALIGNMENT = 64
_DATA, _MANIFEST, _CHECKSUM = "index.bin", "index.json", "checksum"


class UnusableIndex(Exception):
    """The files are missing or damaged, or another version of the code wrote them."""


def save(snapshot: Snapshot, folder: Path) -> None:
    """`snapshot` must be freshly built or merged, and `folder` must not exist."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    segments = {}
    for name, collection in snapshot.collections.items():
        (part,) = collection.parts
        assert not part.deleted_count
        segments[name] = part.segment
    names = {segment: name for name, segment in segments.items()}
    with (folder / _DATA).open("wb") as file:
        # An empty file cannot be mapped.
        file.write(bytes(_ALIGNMENT))
        manifest = {
            "revision": snapshot.revision,
            "segments": {name: _write_segment(file, one) for name, one in segments.items()},
            "gaps": [
                [names[segment], objects, _write(file, gaps)]
                for (segment, objects), gaps in snapshot.gaps.items()
            ],
        }
    (folder / _MANIFEST).write_text(json.dumps(manifest))
    (folder / _CHECKSUM).write_bytes(_checksum(folder))


def load(folder: Path) -> Snapshot:
    folder = Path(folder)
    try:
        if (folder / _CHECKSUM).read_bytes() != _checksum(folder):
            raise UnusableIndex(f"the index in {folder} is damaged or from another version")
        manifest = json.loads((folder / _MANIFEST).read_text())
        with (folder / _DATA).open("rb") as file:
            # Copy on write, because gaps are lowered in place.
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except OSError as error:
        raise UnusableIndex(f"the index in {folder} cannot be read: {error}") from error
    segments = {name: _read_segment(memory, one) for name, one in manifest["segments"].items()}
    return Snapshot(
        manifest["revision"],
        {name: Collection(name, (Part.whole(segment),)) for name, segment in segments.items()},
        {
            (segments[features], objects): _read(memory, Gaps, gaps)
            for features, objects, gaps in manifest["gaps"]
        },
    )


def _checksum(folder: Path) -> bytes:
    digest = xxhash.xxh3_128(_code_version())
    for name in (_MANIFEST, _DATA):
        with (folder / name).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.digest()


@cache
def _code_version() -> bytes:
    """Changes whenever the layout or the analysis of words could have."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("index/*.py"), *package.glob("text/*.py")])
    return b"".join([unicodedata.unidata_version.encode(), *map(Path.read_bytes, sources)])


def _write_segment(file: BinaryIO, segment: Segment) -> dict[str, Any]:
    start, table = _align(file), segment.rows.table
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return {
        "rows": [start, file.tell()],
        "kind": segment.rows.kind,
        "planar": segment.rows.planar,
        "extent": segment.extent,
        "index": _write(file, segment.index),
        "id_table": _write(file, segment.id_table),
    }


def _read_segment(memory: memoryview, saved: dict[str, Any]) -> Segment:
    table = pa.ipc.open_stream(pa.py_buffer(memory[slice(*saved["rows"])])).read_all()
    kind = Kind(saved["kind"])
    return Segment(
        Rows(kind, saved["planar"], table),
        _read(memory, ObjectTree if kind == Kind.OBJECTS else InvertedFile, saved["index"]),
        Box(*saved["extent"]),
        _read(memory, StringTable, saved["id_table"]),
    )


def _write(file: BinaryIO, value: Any) -> Any:
    if isinstance(value, Struct):
        return {name: _write(file, getattr(value, name)) for name in value.hints}
    if isinstance(value, np.ndarray):
        start = _align(file)
        file.write(value.data)
        return [value.dtype.str, len(value), start]
    return value


def _read(memory: memoryview, hint: Any, saved: Any) -> Any:
    if isinstance(saved, dict):
        return hint(**{name: _read(memory, hint.hints[name], one) for name, one in saved.items()})
    return np.frombuffer(memory, *saved) if isinstance(saved, list) else saved


def _align(file: BinaryIO) -> int:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    return file.tell()
