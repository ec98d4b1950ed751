"""The readers of OpenStreetMap files, and the sharing of one file among several loads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.osm import documents
from nearwise_server.ingest.osm.elements import Batch, Mask, Type, joined, lengths
from nearwise_server.ingest.osm.gathering import Extract, Members, gather
from nearwise_server.ingest.osm.outlines import shapes_of
from nearwise_server.ingest.osm.places import Candidates, to_source
from nearwise_server.ingest.osm.region_filter import RegionFilter
from nearwise_server.ingest.osm.selection import Selection, Sieve
from nearwise_server.ingest.osm.tags import Tags
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.sizes import UNPACKERS, check_stream
from nearwise_server.ingest.source import Load, Progress, Source
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Kind
from nearwise_server.model.sparse import Ints

_HARMLESS_REMARK = re.compile(r"runtime remark(?!.*(error|timed out))")


class Element(NamedTuple):
    """One that comes with its shape, as in GeoJSON."""

    id: str
    tags: Mapping[str, str]
    wkb: bytes | None


@dataclass(frozen=True)
class Gathered:
    """The elements that a file's loads may take: nodes, then ways, then relations."""

    elements: pa.Table
    types: Ints
    tags: Tags
    members: Members
    is_export: bool

    @staticmethod
    def of(extract: Extract, is_export: bool) -> Gathered:
        _give_back_memory()
        elements = joined(list(extract.chosen.values()))
        tags = Tags.of_elements(elements)
        types = np.repeat(list(extract.chosen), [len(table) for table in extract.chosen.values()])
        elements = elements.drop_columns(["keys", "values"])
        return Gathered(elements, types, tags, extract.members, is_export)

    @cached_property
    def candidates(self) -> Candidates:
        elements, types = self.elements, self.types
        prefixes = pa.array([f"{each.name.lower()}/" for each in Type], pa.large_string())
        numbers = elements["id"].combine_chunks().cast(prefixes.type)
        nothing = pa.scalar("", prefixes.type)
        ids = pc.binary_join_element_wise(prefixes.take(types), numbers, nothing)
        shapes = partial(shapes_of, elements, types, self.tags, self.members)
        is_sorted = ((np.diff(elements["id"].to_numpy()) > 0) | (np.diff(types) > 0)).all()
        identities = np.arange(len(ids)) if is_sorted else _identities(ids)
        deleted = elements["deleted"].to_numpy()
        return Candidates(ids, identities, self.tags, deleted, shapes, self.is_export)


@dataclass
class _Reading:
    """A file that some loads will read."""

    loads: list[tuple[Kind, ReadOptions]] = field(default_factory=list)
    found: Gathered | None = None


_PLANNED: ContextVar[Mapping[object, _Reading]] = ContextVar("planned")


@contextmanager
def read_once(loads: Iterable[tuple[Path, Kind, ReadOptions]]) -> Iterator[None]:
    """Within this, the first of these loads to read an extract reads it for the others too."""
    planned: dict[object, _Reading] = defaultdict(_Reading)
    for path, kind, options in loads:
        planned[_identity(path, options)].loads.append((kind, options))
    token = _PLANNED.set(planned)
    try:
        yield
    finally:
        _PLANNED.reset(token)


def _identity(path: Path, options: ReadOptions) -> object:
    return path.absolute(), options.region, options.crs


def read_osm(load: Load) -> Source:
    source = to_source(load, gathered(load.path, load.kind, load.options, load.progress).candidates)
    _give_back_memory()
    return source


def gathered(path: Path, kind: Kind, options: ReadOptions, progress: Progress) -> Gathered:
    """At least the elements that the options choose."""
    own = kind, options
    reading = _PLANNED.get({}).get(_identity(path, options))
    if reading is None or own not in reading.loads:
        reading = _Reading([own])
    found = reading.found
    if found is None:
        check_stream(path, has_lines=False)
        sieve = Sieve([Selection(*each) for each in reading.loads])
        try:
            if _is_pbf(path):
                found = _read_pbf(path, options, sieve, progress)
            else:
                found = _read_xml(path, sieve, progress)
        except (ValueError, pa.ArrowException) as error:
            raise UserError(f"it is not readable OpenStreetMap data: {error}") from error
    reading.loads.remove(own)
    reading.found = found if reading.loads else None
    return found


def read_overpass(load: Load, content: Mapping[str, Any]) -> Source:
    try:
        document = documents.read_overpass_json(content)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"an Overpass element is malformed: {error!r}") from error
    return to_source(load, _from_document(document, _has_tags).candidates)


def read_export(load: Load, elements: Sequence[Element]) -> Source:
    ids, tags, shapes = zip(*elements, strict=True)
    wkb = pa.chunked_array([shapes], pa.large_binary())
    names = pa.array(ids, pa.large_string())
    found = names, _identities(names), Tags.of_mappings(tags), np.zeros(len(ids), bool)
    return to_source(load, Candidates(*found, wkb.filter, is_export=True))


def _is_pbf(path: Path) -> bool:
    return path.suffix.lower() == ".pbf"


def _read_pbf(path: Path, options: ReadOptions, sieve: Sieve, progress: Progress) -> Gathered:
    # Its kernels need numba, which other formats should not wait for.
    from nearwise_server.ingest.osm.pbf import open_pbf

    def report(step: str, share: float) -> None:
        progress(f"{step}: {share:.0%}")

    with path.open("rb") as file:
        blocks, refers_to_nodes = open_pbf(file)
        tests = [sieve.passes]
        if options.region and refers_to_nodes and not options.crs:
            box = Region.parse(options.region, options.planar)
            region = RegionFilter(box, blocks, partial(report, "finding the region"))
            tests.append(region.may_touch)

        def is_wanted(batch: Batch) -> Mask:
            return np.asarray(np.logical_and.reduce([test(batch) for test in tests]))

        extract = gather(blocks, is_wanted, partial(report, "reading elements"))
    return Gathered.of(extract, is_export=False)


def _read_xml(path: Path, sieve: Sieve, progress: Progress) -> Gathered:
    size, unpack = path.stat().st_size, UNPACKERS.get(path.suffix.lower())
    with path.open("rb") as file, unpack(file) if unpack else file as stream:
        document = documents.read_xml(
            stream, lambda: progress(f"reading elements: {file.tell() / max(size, 1):.0%}")
        )
    return _from_document(document, _has_tags if document.is_from_overpass else sieve.passes)


def _has_tags(batch: Batch) -> Mask:
    return lengths(batch.table["keys"]) > 0


def _from_document(document: documents.Document, is_wanted: Callable[[Batch], Mask]) -> Gathered:
    remark = " ".join(document.remark.split())
    if remark and not _HARMLESS_REMARK.match(remark):
        raise UserError(
            f"Overpass stopped early, so places are missing ({remark[:300]});"
            " ask again with a greater timeout or a smaller area"
        )
    extract = gather([document.batches], is_wanted, lambda _: None)
    return Gathered.of(extract, document.is_from_overpass)


def _identities(ids: pa.Array) -> Ints:
    return np.asarray(ids.dictionary_encode().indices, np.int64)


def _give_back_memory() -> None:
    """What one step has freed is of other sizes, or another allocator's, than the next needs."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
