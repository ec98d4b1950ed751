"""From coordinate and geometry columns to a position, and perhaps a shape, for each row."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest import values
from nearwise_server.ingest.column_names import named
from nearwise_server.ingest.roles import angles, geometries, pairs
from nearwise_server.ingest.roles.layout import Layout
from nearwise_server.ingest.roles.projections import (
    Floats,
    Projection,
    Transform,
    are_degrees,
    from_360,
    projection_from,
    run_to_360,
)
from nearwise_server.ingest.source import Load, Source
from nearwise_server.ingest.values import Column
from nearwise_server.model.errors import UserError
from nearwise_server.model.validation import Fault, check_file_shapes, faults_where

# Maps of China shift every position on purpose.
_SHIFTED = re.compile(r"(?i)gcj|bd_?09|baidu|百度|高德|腾讯|火星")
_SAMPLE_ROWS = 1000


@dataclass
class Positions:
    """NaN where a row has no position."""

    x: Floats
    y: Floats
    shape: Column | None = None
    faults: list[Fault] = field(default_factory=list)


def decimal_marks(load: Load, source: Source, layout: Layout) -> str:
    """Coordinates nearly always have decimals, so they show how the file writes them."""
    if load.options.decimal:
        return load.options.decimal
    # Not 1,234, where the comma may mark thousands.
    comma = r",(\d{1,2}|\d{4,})$|\d{4},\d+$"
    for name in filter(None, (layout.x, layout.y)):
        sample = source.table[name][:1000]
        is_text = source.untyped and sample.type == pa.large_string()
        if is_text and pc.any(pc.match_substring_regex(sample, comma)).as_py():
            return ",."
    return source.decimal_marks


def read_positions(load: Load, source: Source, layout: Layout, marks: str) -> Positions:
    return _Reader(load, source, layout, marks[0]).read()


class _Reader:
    def __init__(self, load: Load, source: Source, layout: Layout, mark: str) -> None:
        self._load, self._source, self._layout, self._mark = load, source, layout, mark
        self._table, self._notes = source.table, load.summary.notes
        self._planar = load.options.planar or source.planar
        # Whether 0,0 is a gap, and longitudes may run to 360.
        self._lenient = not (self._planar or source.verbatim)
        stated = geometries.stated_crs(self._table[layout.geometry]) if layout.geometry else ""
        self._crs = "" if self._planar else load.options.crs or source.crs or stated
        self._projection = projection_from(self._crs)
        self._found = Positions(*np.full((2, len(self._table)), np.nan))

    def read(self) -> Positions:
        found, layout = self._found, self._layout
        if layout.x or layout.pair:
            self._read_columns()
        if layout.geometry and self._source.exported and not self._projection:
            found.shape = self._table[layout.geometry]
        elif layout.geometry:
            self._add_geometry(self._table[layout.geometry])
        if found.shape is not None and self._load.options.limited:
            check_file_shapes(found.shape, self._planar)
        if not self._planar:
            _check_plausible(found, layout)
            self._note_doubts()
        return found

    def _read_columns(self) -> None:
        found, layout = self._found, self._layout
        projection = self._projection
        if projection:
            name = f"{layout.y} and {layout.x}" if layout.x else layout.pair
            projection = self._unless_degrees(projection, name, *self._sample())
        # Degrees have no thousands, so either mark in them is the decimal one.
        in_degrees = not (self._planar or (projection and projection.is_flat))
        if layout.x:
            mark = None if in_degrees else self._mark
            x = _coordinates(layout.x, self._table[layout.x], mark, "EW", found.faults)
            y = _coordinates(layout.y, self._table[layout.y], mark, "NS", found.faults)
        else:
            x, y = self._read_pairs(in_degrees)
        if self._lenient:
            x, y = geometries.without_zeros(x, y)
            if in_degrees and run_to_360(x):
                x, y = self._from_360()(x, y)
        found.x, found.y = self._transform(projection)(x, y) if projection else (x, y)

    def _sample(self) -> tuple[Floats, Floats]:
        """The first coordinates, as if they were degrees."""
        layout = self._layout
        if layout.x:
            x, y = (self._table[name].drop_null()[:_SAMPLE_ROWS] for name in (layout.x, layout.y))
            x, y = x[: len(y)], y[: len(x)]
        else:
            text = self._pair_text().drop_null()[:_SAMPLE_ROWS]
            x, y = map(pc.coalesce, pairs.split(text), pairs.split_by_compass(text), strict=True)
        return _coordinates(layout.x, x, None, "EW", []), _coordinates(layout.y, y, None, "NS", [])

    def _pair_text(self) -> Column:
        return values.without_missing(values.text_column(self._table, self._layout.pair))

    def _read_pairs(self, in_degrees: bool) -> tuple[Floats, Floats]:
        layout, faults = self._layout, self._found.faults
        name, text = layout.pair, self._pair_text()
        first, second = (_coordinates(name, part, None, "EW", faults) for part in pairs.split(text))
        if layout.lon_first is None and not np.isnan(first).all():
            layout.lon_first = self._lon_first(first, second, in_degrees)
        x, y = (first, second) if layout.lon_first else (second, first)
        if (rest := np.isnan(x) & text.is_valid().to_numpy()).any():
            lons, lats = pairs.split_by_compass(text)
            x = np.where(rest, _coordinates(name, lons, None, "EW", faults), x)
            y = np.where(rest, _coordinates(name, lats, None, "NS", faults), y)
            allowed = "two numbers, as in '52.5, 13.4'"
            faults += faults_where(rest & lons.is_null().to_numpy(), name, text, allowed)
        return x, y

    def _lon_first(self, first: Floats, second: Floats, in_degrees: bool) -> bool:
        if in_degrees and (lon_first := pairs.lon_first_by_range(first, second)) is not None:
            return lon_first
        # Where there are shapes, they give the positions. A pair that lies off its shape is unused.
        has_shapes = self._layout.geometry and not self._table[self._layout.geometry].null_count
        if has_shapes or (in_degrees and not are_degrees(first, second)):
            return False
        raise pairs.UnsettledOrder.of(self._layout.pair, first, second, in_degrees)

    def _add_geometry(self, column: Column) -> None:
        """A row's geometry wins over its coordinates, unless they lie on it."""
        found, projection = self._found, self._projection
        # A file knows the CRS of its own geometry, but a flag may have been meant for another file.
        if projection and self._load.options.crs:
            projection = self._unless_degrees(projection, "geometry", *geometries.sample(column))
        locate = partial(
            geometries.locate,
            column,
            planar=self._planar,
            zero_is_gap=self._lenient,
            given=(found.x, found.y),
            progress=self._load.progress,
        )
        located = locate(self._transform(projection) if projection else None)
        if self._lenient and not projection and run_to_360(located.extremes):
            located = locate(self._from_360())
        found.shape = located.shape
        found.x, found.y = np.where(np.isnan(located.x), (found.x, found.y), (located.x, located.y))
        if located.unreadable is not None:
            allowed = "valid WKT, WKB or GeoJSON"
            found.faults += faults_where(located.unreadable, "geometry", column, allowed)

    def _unless_degrees(
        self, projection: Projection, name: str, x: Floats, y: Floats
    ) -> Projection | None:
        if projection.is_flat and are_degrees(x, y):
            self._notes.append(f"{projection.name} is not applied to the degrees in {name}")
            return None
        return projection

    def _transform(self, projection: Projection) -> Transform:
        self._load.summary.columns["reprojected from"] = projection.name
        return projection.transform

    def _from_360(self) -> Transform:
        self._load.summary.columns["longitudes"] = "from 0 to 360"
        return from_360

    def _note_doubts(self) -> None:
        layout = self._layout
        if _SHIFTED.search(name := layout.y or layout.pair):
            note = f"{name} may be GCJ-02 or BD-09, which lie hundreds of metres from WGS84"
            self._notes.append(f"{note}; objects and features must use the same system")
        if not self._crs and layout.x and named("x", [layout.x]):
            note = f"{layout.x} and {layout.y} were taken as degrees; if not, use --planar or --crs"
            self._notes.append(note)


def _coordinates(
    name: str, column: Column, mark: str | None, sides: str, faults: list[Fault]
) -> Floats:
    """Without a decimal `mark` they are degrees."""
    if mark != "," or column.type != pa.large_string():
        try:
            return np.asarray(column.cast(pa.float64(), safe=False))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            pass  # Something in it needs tidying, or is to be refused by its row.
    written = values.as_text(column)
    if written is None:
        raise UserError(f"column {name!r} holds {column.type}; it must hold numbers")
    text = pc.utf8_trim(pc.utf8_normalize(written, "NFKC"), " °")
    text = values.without_missing(pc.replace_substring(text, "−", "-"))
    if mark:
        numbers = values.to_numbers(text, mark)
    else:
        numbers = values.plain_numbers(pc.replace_substring(text, ",", "."))
        if numbers.null_count > text.null_count:
            numbers = pc.coalesce(numbers, angles.to_degrees(written, sides))
    unreadable = pc.and_(text.is_valid(), numbers.is_null()).to_numpy()
    allowed = "a decimal number" if mark else f"degrees, as in 52.5 or 52°30'{sides[0]}"
    faults += faults_where(unreadable, name, written, allowed)
    return np.asarray(numbers)


def _check_plausible(found: Positions, layout: Layout) -> None:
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
    if pairs.is_habit(int(np.count_nonzero(swapped)), located) and not (x > 90).any():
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
