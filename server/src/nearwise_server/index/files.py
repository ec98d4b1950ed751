"""Saves a snapshot as files that processes map, and so share. They are only ever a cache."""

import hashlib
import json
import mmap
import unicodedata
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash

from nearwise_server.cache_folder import sources_version
from nearwise_server.index.collection import Collection
from nearwise_server.index.gaps import Gaps, settled
from nearwise_server.index.inverted_file import InvertedFile
from nearwise_server.index.object_tree import ObjectTree
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.snapshot import Snapshot, Unindexed
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.strings import StringTable
from nearwise_server.kernel.structs import Struct
from nearwise_server.kinds.vocabulary import table_with
from nearwise_server.model.rows import Box, Kind, Rows
from nearwise_server.spatial.joining import NO_DOORS, Doors
from nearwise_server.spatial.network import Network
from nearwise_server.spatial.network_building import Dropped

_ALIGNMENT = 64
_DATA, _MANIFEST, _CHECKSUM = "index.bin", "index.json", "checksum"
# Whatever decides the files' layout, the analysis of words or the built-in kinds is in these.
_SOURCE_PACKAGES = ("index", "kinds", "spatial", "text", "kernel", "model")
_TEXT_LIBRARIES = ("opencc", "regex")

# The units of an index that can be saved alone, and so be shared between revisions.
Piece = Segment | Gaps | StreetIndex | Doors


class UnusableIndex(Exception):
    """The files are missing or damaged, or another version of the code wrote them."""


def save(snapshot: Snapshot, folder: Path) -> None:
    """`snapshot` must be freshly built or merged, and `folder` must not exist."""
    _write_folder(folder, lambda file: _outline(snapshot, lambda one: _write_piece(file, one)))


def load(folder: Path) -> Snapshot:
    memory, outline = _read_folder(folder)
    return _assemble(outline, lambda saved: _read_piece(memory, saved))


def save_outline(snapshot: Snapshot, folder: Path, name_of: Callable[[Piece], str]) -> None:
    """Like `save`, but with only the names of its pieces, which are kept elsewhere."""
    _write_folder(folder, lambda _: _outline(snapshot, name_of))


def load_outline(folder: Path, piece_called: Callable[[str], Piece]) -> Snapshot:
    return _assemble(_read_folder(folder)[1], piece_called)


def save_piece(piece: Piece, folder: Path) -> None:
    _write_folder(folder, lambda file: _write_piece(file, piece))


def load_piece(folder: Path) -> Piece:
    return _read_piece(*_read_folder(folder))


def _outline(snapshot: Snapshot, keep: Callable[[Piece], Any]) -> dict[str, Any]:
    names = {}
    for name, collection in snapshot.collections.items():
        (part,) = collection.parts
        assert not part.deleted_count
        names[part.segment] = name
    return {
        "revision": snapshot.revision,
        "kinds": snapshot.kinds.additions,
        "segments": {name: keep(segment) for segment, name in names.items()},
        "gaps": [
            [names[segment], objects, keep(gaps)]
            for (segment, objects), gaps in snapshot.gaps.items()
        ],
        "streets": {name: keep(streets) for name, streets in snapshot.streets.items()},
        "doors": [
            [streets.name, name, keep(doors)]
            for streets in snapshot.streets.values()
            for segment, name in names.items()
            if not segment.rows.planar and (doors := streets.doors(segment)) is not NO_DOORS
        ],
        "unindexed": dict(snapshot.unindexed),
    }


def _assemble(outline: dict[str, Any], fetch: Callable[[Any], Any]) -> Snapshot:
    segments = {name: fetch(kept) for name, kept in outline["segments"].items()}
    streets = {name: fetch(kept) for name, kept in outline["streets"].items()}
    for network, name, kept in outline["doors"]:
        streets[network].adopt(segments[name], fetch(kept))
    return Snapshot(
        outline["revision"],
        {name: Collection(name, (Part.whole(segment),)) for name, segment in segments.items()},
        {(segments[name], objects): fetch(kept) for name, objects, kept in outline["gaps"]},
        {name: Unindexed(*fields) for name, fields in outline["unindexed"].items()},
        kinds=table_with(outline["kinds"]),
        streets=streets,
    )


def _write_folder(folder: Path, write: Callable[[BinaryIO], dict[str, Any]]) -> None:
    """`write` fills the data file and returns the manifest."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    with (folder / _DATA).open("wb") as file:
        # An empty file cannot be mapped.
        file.write(bytes(_ALIGNMENT))
        manifest = write(file)
    (folder / _MANIFEST).write_text(json.dumps(manifest))
    (folder / _CHECKSUM).write_bytes(_checksum(folder))


def _read_folder(folder: Path) -> tuple[memoryview, dict[str, Any]]:
    folder = Path(folder)
    try:
        if (folder / _CHECKSUM).read_bytes() != _checksum(folder):
            raise UnusableIndex(f"the index in {folder} is damaged or from another version")
        manifest = json.loads((folder / _MANIFEST).read_text())
        with (folder / _DATA).open("rb") as file:
            # Copy on write, because gaps are lowered in place.
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)), manifest
    except OSError as error:
        raise UnusableIndex(f"the index in {folder} cannot be read: {error}") from error


def _checksum(folder: Path) -> bytes:
    digest = xxhash.xxh3_128(code_version())
    for name in (_MANIFEST, _DATA):
        with (folder / name).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.digest()


@cache
def code_version() -> bytes:
    """Changes whenever the layout or the analysis of words could have."""
    versions = " ".join([unicodedata.unidata_version, *map(version, _TEXT_LIBRARIES)])
    return xxhash.xxh3_128_digest(f"{versions} {sources_version(*_SOURCE_PACKAGES)}".encode())


def _write_piece(file: BinaryIO, piece: Piece) -> dict[str, Any]:
    match piece:
        case Gaps():
            return {"gaps": _write(file, settled(piece))}
        case Doors():
            return {"doors": _write(file, piece)}
        case StreetIndex():
            return {
                "network": _write(file, piece.network),
                "name": piece.name,
                "dropped": [piece.dropped_parts, piece.dropped_metres],
                "digest": piece.digest,
            }
        case Segment():
            return _write_segment(file, piece)


def _read_piece(memory: memoryview, saved: dict[str, Any]) -> Piece:
    piece: Piece
    match saved:
        case {"gaps": gaps}:
            piece = _read(memory, Gaps, gaps)
        case {"doors": doors}:
            piece = _read(memory, Doors, doors)
        case {"network": network, "name": name, "dropped": dropped, "digest": digest}:
            piece = StreetIndex(name, _read(memory, Network, network), Dropped(*dropped), digest)
        case _:
            piece = _read_segment(memory, saved)
    return piece


def _write_segment(file: BinaryIO, segment: Segment) -> dict[str, Any]:
    start, table = _align(file), segment.rows.table
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return {
        "rows": [start, file.tell()],
        "kind": segment.rows.kind,
        "planar": segment.rows.planar,
        "extent": segment.extent,
        "kinds": segment.kinds.additions,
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
        table_with(saved["kinds"]),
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
