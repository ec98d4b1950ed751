"""The one path from any file to checked rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise.frames import Frame
from nearwise_server.ingest.blaming import blaming
from nearwise_server.ingest.formats.frames import frame_source
from nearwise_server.ingest.formats.gis import read_gis, read_gpx, read_kml, read_zip
from nearwise_server.ingest.formats.gtfs import read_table
from nearwise_server.ingest.formats.joining import read_parts
from nearwise_server.ingest.formats.json_files import read_json, read_json_lines
from nearwise_server.ingest.formats.parquet import read_parquet
from nearwise_server.ingest.formats.workbook import read_workbook
from nearwise_server.ingest.options import ReadingBack, ReadOptions
from nearwise_server.ingest.osm.files import read_osm
from nearwise_server.ingest.osm.tag_columns import with_tags_read
from nearwise_server.ingest.parts import EXTRACT_EXTENSIONS, shown
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.roles.attributes import read_attributes
from nearwise_server.ingest.roles.closed import closed_rows
from nearwise_server.ingest.roles.dates import ORDERS
from nearwise_server.ingest.roles.feature_text import feature_text, other_names
from nearwise_server.ingest.roles.layout import Layout, find_layout
from nearwise_server.ingest.roles.positions import Positions, decimal_marks, read_positions
from nearwise_server.ingest.source import GEOMETRY, Load, Source
from nearwise_server.ingest.summary import LoadSummary
from nearwise_server.ingest.values import text_column
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.errors import invalid
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.validation import Fault, find_faults

_READERS: dict[str, Callable[[Load], Source]] = {
    ".csv .tsv .txt .csv.gz .tsv.gz .txt.gz": read_table,
    ".xlsx .xlsm .xls .ods": read_workbook,
    ".jsonl .ndjson .jsonl.gz .ndjson.gz": read_json_lines,
    ".geojsonl .geojsons .geojsonseq .geojsonl.gz .geojsons.gz .geojsonseq.gz": read_json_lines,
    ".json .geojson .esrijson .json.gz .geojson.gz": read_json,
    ".parquet .geoparquet": read_parquet,
    ".gpkg .shp .fgb": read_gis,
    ".zip": read_zip,
    ".kml .kmz": read_kml,
    ".gpx": read_gpx,
    EXTRACT_EXTENSIONS: read_osm,
    ".gz": read_table,
}
NUMBERED = "rows numbered from 1"


def read(path: Path, kind: Kind, options: ReadOptions) -> tuple[Rows, LoadSummary]:
    reader = partial(read_parts, reader_of=partial(by_extension, handlers=_READERS))
    return _read(path, kind, options, reader)


def read_frame(
    frame: Frame, name: str, kind: Kind, options: ReadOptions
) -> tuple[Rows, LoadSummary]:
    """Messages call the frame `name`. With no column of ids, those are its index."""
    index = None if options.id_column else frame.index
    return _read(Path(name), kind, options, lambda _: frame_source(frame), index)


def _read(
    path: Path,
    kind: Kind,
    options: ReadOptions,
    reader: Callable[[Load], Source],
    index: pa.Array | None = None,
) -> tuple[Rows, LoadSummary]:
    _check_options(options)
    name = shown(path)
    load = Load(path, kind, options, LoadSummary(name, kind))
    with blaming(name, options):
        rows = _to_rows(load, reader(load), index)
    load.summary.loaded, load.summary.attributes = len(rows), rows.attribute_types
    return rows, load.summary


def by_extension[Handler](
    path: Path, handlers: Mapping[str, Handler], allowed: str = ""
) -> Handler:
    """Each key lists extensions, separated by spaces. A refusal names them, or says `allowed`."""
    for extensions, handler in handlers.items():
        if path.name.lower().endswith(tuple(extensions.split())):
            return handler
    known = (name for name in " ".join(handlers).split() if name.count(".") == 1)
    raise invalid("the extension", path.suffix, allowed or "one of " + " ".join(known))


def _check_options(options: ReadOptions) -> None:
    if options.kinds:
        load_table(options.kinds)
    if options.decimal not in ("", ".", ","):
        raise invalid("--decimal", options.decimal, "'.' or ','")
    if options.dates not in ("", *ORDERS):
        raise invalid("--dates", options.dates, " or ".join(ORDERS))
    if options.region:
        Region.parse(options.region, options.planar)
    try:
        "a".encode(options.encoding or "utf-8")
    except LookupError as error:
        raise invalid("--encoding", options.encoding, "an encoding such as cp1252") from error


def _to_rows(load: Load, source: Source, index: pa.Array | None) -> Rows:
    planar = load.options.planar or source.planar
    if not source.table.num_columns:
        return Rows.empty(load.kind, planar)
    if isinstance(load.options, ReadingBack):
        source = replace(source, verbatim=True)
    numbers, source = source.numbers, with_tags_read(load, source)
    layout = find_layout(load, source)
    marks = decimal_marks(load, source, layout)
    found = read_positions(load, source, layout, marks)
    _describe(load, source, layout)
    # A row has the same number whichever others are left out.
    ordinals = source.numbers if source.unread else np.searchsorted(numbers, source.numbers) + 1
    core = {"x": found.x, "y": found.y, "id": ordinals}
    if index is not None and not layout.id:
        core["id"] = text_column(pa.table({"index": index}), "index").take(ordinals - 1)
        load.summary.columns["id"] = "the frame's index"
    if found.shape is not None:
        core["shape"] = found.shape

    # These go first, so that a row of units cannot decide a column's type.
    dropped = _unwanted(load, source, found, planar)
    placed = pa.table(core).filter(~dropped) if dropped.any() else pa.table(core)
    source = source.without(dropped)
    core = {name: placed[name] for name in core} | _texts(load, source, layout)
    attributes, misfits = read_attributes(load, source, layout, marks)
    rows = Rows.from_columns(load.kind, planar, core, attributes)
    rows = source.with_other_attributes(rows, source.numbers - 1)
    dropped = _reject(load, source, [*misfits, *find_faults(rows)])
    ids_only = replace(source, table=pa.table({"id": rows.table["id"]}))
    load.summary.place = ids_only.without(dropped).place
    return rows.filter(~dropped) if dropped.any() else rows


def _texts(load: Load, source: Source, layout: Layout) -> dict[str, pa.ChunkedArray]:
    chosen = {"id": layout.id, "name": layout.name, "other_names": layout.other_names}
    texts = {role: text_column(source.table, name) for role, name in chosen.items() if name}
    if load.kind is Kind.FEATURES:
        texts["text"] = feature_text(load, source, layout)
        if layout.more_names:
            texts["other_names"] = other_names(source.table, layout)
    return texts


def _unwanted(load: Load, source: Source, found: Positions, planar: bool) -> NDArray[np.bool_]:
    """The rows that have no position, lie outside the region, or are closed."""
    dropped = _reject(load, source, found.faults)
    unplaced = np.isnan(found.x) | np.isnan(found.y)
    dropped |= _skip(load, source, "no position", unplaced & ~dropped)
    if load.region:
        outside = ~load.region.touches(found.x, found.y, found.shape, planar) & ~dropped
        dropped |= outside
        # The readers of OpenStreetMap do not count what they pass over.
        count = "" if source.tagged else f" ({source.unread + int(outside.sum()):,} lie outside)"
        load.summary.columns["region"] = load.options.region + count
        if dropped.all():
            load.summary.notes.append("nothing lies in --region, which is WEST,SOUTH,EAST,NORTH")
    if not (load.options.keep_closed or source.verbatim):
        for name, closed in closed_rows(source.table, load.kind).items():
            cause = f"closed, by {name}; --keep-closed keeps them"
            dropped |= _skip(load, source, cause, closed & ~dropped)
    return dropped


def _skip(load: Load, source: Source, cause: str, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    if rows.any():
        load.summary.skip(cause, int(rows.sum()), source.place(int(rows.argmax())))
    return rows


def _reject(load: Load, source: Source, faults: Iterable[Fault]) -> NDArray[np.bool_]:
    """Which rows to skip. Unless bad rows are to be skipped, the earliest stops the load."""
    dropped = np.zeros(len(source.table), bool)
    for fault in sorted(faults, key=lambda fault: int(fault.indices[0])):
        fresh = fault.indices[~dropped[fault.indices]]
        if len(fresh):
            cause = f"{fault.field} must be {fault.allowed}"
            advice = "; --id-column none numbers the rows instead" if fault.field == "id" else ""
            load.reject(source.place(int(fresh[0])), f"{fault.error()}{advice}", cause, len(fresh))
            dropped[fresh] = True
    return dropped


def _describe(load: Load, source: Source, layout: Layout) -> None:
    geometry = "geometry" if layout.geometry == GEOMETRY else layout.geometry
    axes = (layout.x, layout.y) if load.options.planar or source.planar else (layout.y, layout.x)
    order = {True: " (longitude first)", False: " (latitude first)", None: ""}[layout.lon_first]
    load.summary.columns |= {
        "id": layout.id or NUMBERED,
        "position": ", ".join(filter(None, (*axes, layout.pair + order, geometry))),
        "name": layout.name or "none",
    }
    if load.kind is Kind.FEATURES:
        tags = ["OpenStreetMap tags, with aliases"] if source.tagged else layout.tags
        load.summary.columns["text"] = (
            ", ".join([*layout.text, *tags])
            or "none, so only names are searched (choose with --text-columns)"
        )
