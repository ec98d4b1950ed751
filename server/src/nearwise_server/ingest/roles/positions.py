"""From coordinate and geometry columns to a position, and perhaps a shape, for each row."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.ingest import values
from nearwise_server.ingest.column_names import named
from nearwise_server.ingest.roles.layout import PAIR, Layout
from nearwise_server.ingest.source import Load, Source
from nearwise_server.model import shapes
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.extras import geo_library
from nearwise_server.model.validation import Fault, check_file_shapes, faults_where

Floats = NDArray[np.float64]
Projection = Callable[[Floats, Floats], tuple[Floats, Floats]]

_WGS84 = re.compile(r'(EPSG:+4326|OGC:(1\.3:)?CRS84|"code": ?("CRS84"|4326)\s*}\s*})$')
_DEGREES = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_ANGLE = (
    r"^(?P<before>[NSEW]?) ?(?P<degrees>\d+(?:\.\d+)?)"
    r"(?:° ?(?:(?P<minutes>[0-5]?\d(?:\.\d+)?)['′’] ?"
    r"(?:(?P<seconds>[0-5]?\d(?:\.\d+)?)(?:[\"”]|′′|''))?)?)? ?(?P<after>[NSEW]?)$"
)
# Maps of China shift every position on purpose.
_SHIFTED = re.compile(r"(?i)gcj|bd_?09|baidu|百度|高德|腾讯|火星")
_SRID = r"(?i)^srid=(?P<code>\d+);"


@dataclass
class Positions:
    """NaN where a row has no position."""

    x: Floats
    y: Floats
    shape: pa.ChunkedArray | None = None
    faults: list[Fault] = field(default_factory=list)


def read_positions(load: Load, source: Source, layout: Layout, marks: str) -> Positions:
    table, planar = source.table, load.options.planar or source.planar
    crs = "" if planar else load.options.crs or source.crs or _stated_srid(source, layout)
    project = _projection(load, crs)
    found = Positions(np.full(len(table), np.nan), np.full(len(table), np.nan))
    columns = _split_pair(table[layout.pair], layout, found) if layout.pair else []
    if layout.x:
        columns = [(layout.x, table[layout.x]), (layout.y, table[layout.y])]
    if columns:
        # Degrees have no thousands, so either mark in them is the decimal one.
        mark = marks[0] if planar or project else None
        found.x = _coordinates(*columns[0], mark, "EW", found)
        found.y = _coordinates(*columns[1], mark, "NS", found)
        if project:
            found.x, found.y = project(found.x, found.y)
    if layout.geometry and source.exported and not project:
        found.shape = table[layout.geometry]
    elif layout.geometry:
        _add_geometry(table[layout.geometry], project, planar, found)
    if found.shape is not None and load.options.limited:
        check_file_shapes(found.shape, planar)
    if not planar:
        _check_plausible(found, load, layout)
        if _SHIFTED.search(name := layout.y or layout.pair):
            note = f"{name} may be GCJ-02 or BD-09, which lie hundreds of metres from WGS84"
            load.summary.notes.append(f"{note}; objects and features must use the same system")
        if not crs and layout.x and named("x", [layout.x]):
            note = f"{layout.x} and {layout.y} were taken as degrees; if not, use --planar or --crs"
            load.summary.notes.append(note)
    return found


def _split_pair(
    column: pa.ChunkedArray, layout: Layout, found: Positions
) -> list[tuple[str, pa.ChunkedArray]]:
    name, column = layout.pair, values.without_missing(column)
    parts = pc.extract_regex(column, PAIR)
    unreadable = pc.and_(column.is_valid(), parts.is_null()).to_numpy()
    found.faults += faults_where(unreadable, name, column, "two numbers, as in '52.5, 13.4'")
    first, second = ((name, pc.struct_field(parts, part)) for part in ("first", "second"))
    return [first, second] if layout.lon_first else [second, first]


def _coordinates(
    name: str, column: pa.ChunkedArray, mark: str | None, sides: str, found: Positions
) -> Floats:
    if mark != "," or column.type != pa.large_string():
        try:
            return np.asarray(column.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # Something in it needs tidying, or is to be refused by its row.
    written = values.as_text(column)
    if written is None:
        raise UserError(f"column {name!r} holds {column.type}; it must hold numbers")
    text = pc.utf8_trim(pc.utf8_normalize(written, "NFKC"), " °")
    text = values.without_missing(pc.replace_substring(text, "−", "-"))
    if mark:
        numbers = values.to_numbers(text, mark)
    else:
        digits = pc.replace_substring(text, ",", ".")
        readable = pc.match_substring_regex(digits, _DEGREES)
        numbers = pc.if_else(readable, digits, None).cast(pa.float64())
        if numbers.null_count > digits.null_count:
            numbers = pc.coalesce(numbers, _compass_degrees(digits, sides))
    unreadable = pc.and_(text.is_valid(), numbers.is_null()).to_numpy()
    found.faults += faults_where(unreadable, name, written, "a decimal number")
    return np.asarray(numbers)


def _compass_degrees(text: pa.ChunkedArray, sides: str) -> pa.ChunkedArray:
    """From `33.86° S` or `52°31'12"N`. Null without one of the axis's two `sides`."""
    before, *parts, after = pc.extract_regex(text, _ANGLE).flatten()
    degrees = pa.scalar(0.0)
    for part in reversed(parts):
        amount = pc.utf8_lpad(part, 1, "0").cast(pa.float64())
        degrees = pc.add(amount, pc.divide(degrees, 60))
    side = pc.if_else(pc.equal(before, ""), after, pc.if_else(pc.equal(after, ""), before, None))
    sign = pa.array([1.0, -1.0]).take(pc.index_in(side, pa.array(list(sides))))
    return pc.multiply(degrees, sign)


def _add_geometry(
    column: pa.ChunkedArray, project: Projection | None, planar: bool, found: Positions
) -> None:
    """A row's geometry wins over its coordinates, unless they lie on it."""
    if points := shapes.as_points(column):
        x, y = project(*points) if project else points
    else:
        x, y = _add_shapes(column, project, planar, found)
    found.x, found.y = np.where(np.isnan(x), found.x, x), np.where(np.isnan(x), found.y, y)


def _add_shapes(
    column: pa.ChunkedArray, project: Projection | None, planar: bool, found: Positions
) -> tuple[Floats, Floats]:
    shapely = geo_library("shapely")
    if column.type == pa.large_string():
        column = pc.replace_substring_regex(values.without_missing(column), _SRID, "")
    elif column.type != pa.large_binary():
        raise UserError(f"the geometry column holds {column.type}; it must hold WKT or WKB")
    pieces, start = [], 0
    for batch in shapes.batches(column):
        geometries = shapes.parse(batch)
        unparsed = shapely.is_missing(geometries)
        if project:
            geometries = shapely.transform(geometries, project, interleaved=False)
        wkb, x, y = shapes.locate(geometries, planar)
        given = found.x[start : start + len(batch)], found.y[start : start + len(batch)]
        if not np.isnan(given[0]).all():
            x, y = np.where(shapes.covers(geometries, *given, planar), given, (x, y))
        pieces.append((wkb, x, y, unparsed))
        start += len(batch)
    wkbs, xs, ys, unparsed_rows = zip(*pieces, strict=True)
    found.shape = pa.chunked_array(wkbs)
    unreadable = np.concatenate(unparsed_rows) & column.is_valid().to_numpy()
    found.faults += faults_where(unreadable, "geometry", column, "valid WKT, WKB or GeoJSON")
    return np.concatenate(xs), np.concatenate(ys)


def _stated_srid(source: Source, layout: Layout) -> str:
    """The CRS that PostGIS writes before WKT."""
    if layout.geometry and source.table[layout.geometry].type == pa.large_string():
        for first in source.table[layout.geometry].drop_null()[:1].to_pylist():
            if stated := re.match(_SRID, first):
                return f"EPSG:{stated['code']}"
    return ""


def _projection(load: Load, crs: str) -> Projection | None:
    if not crs or _WGS84.search(crs):
        return None
    pyproj = geo_library("pyproj")
    try:
        system = pyproj.CRS(crs)
        transformer: Any = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise invalid("the CRS", crs, "one on Earth, such as --crs EPSG:25833") from error
    load.summary.columns["reprojected from"] = system.name

    def project(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        # PROJ may turn NaN into infinity, which would be a fault and not a gap.
        lon, lat = np.where(np.isnan(x + y), np.nan, transformer.transform(x, y))
        return lon, lat

    return project


def _check_plausible(found: Positions, load: Load, layout: Layout) -> None:
    """A mistake in the whole file is no bad row, so --skip-bad-rows does not pass it."""
    x, y = np.abs(found.x), np.abs(found.y)
    located = int(np.count_nonzero(~np.isnan(x + y)))
    if np.count_nonzero((x > 360) | (y > 360)) * 2 > located > 0:
        first = np.argmax((x > 360) | (y > 360))
        raise UserError(
            f"positions such as ({found.x[first]:.10g}, {found.y[first]:.10g}) look projected;"
            " give their CRS, as in --crs EPSG:25833, or use --planar"
        )
    swapped = (y > 90) & (y <= 180) & (x <= 90)
    # One such row among others is more likely a slip.
    if np.count_nonzero(swapped) >= max(located / 10, min(located, 2), 1) and not (x > 90).any():
        advice = "name the right columns with --lat-column and --lon-column"
        if layout.pair:
            axis, flag = ("latitude", "lat") if layout.lon_first else ("longitude", "lon")
            advice = f"--{flag}-column {layout.pair!r} says that {axis} comes first"
        elif not layout.x:
            advice = "a geometry must have longitude first"
        raise UserError(
            f"latitude {found.y[np.argmax(swapped)]:.10g} is impossible, so latitude and longitude"
            f" look swapped; {advice}"
        )
    if at_origin := np.count_nonzero((x == 0) & (y == 0)):
        load.summary.notes.append(f"{at_origin:,} at latitude 0, longitude 0, which is open sea")
