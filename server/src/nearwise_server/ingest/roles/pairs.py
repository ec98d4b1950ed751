"""Both coordinates in one column, and which of them comes first."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.ingest.column_names import words_of
from nearwise_server.ingest.roles.angles import COMPASS_PAIRS
from nearwise_server.ingest.values import Column
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Rows

Floats = NDArray[np.float64]

# City portals put an address on the lines above the pair, which then has latitude first.
BELOW_ADDRESS = r"(?s:.*)\n\("
_TWO = rf"^(?:{BELOW_ADDRESS}|[(\[])?\s*(?P<first>{{0}})\s*[,; ]\s*(?P<second>{{0}})\s*[)\]]?$"
_MARKED = r"[-+]?\d[\d.]*[°º˚][\d.'′’\"″” ]*?"
_PLAIN = _TWO.format(rf"[-+]?\d+(?:\.\d+)?(?:e-\d+)?|{_MARKED}")
_COMPASS = "|".join(re.sub(r"\?P<\w>", "", pattern) for pattern in COMPASS_PAIRS)
PAIR = f"{_PLAIN}|{_COMPASS}"
# Unlike "52,5", this is a position whatever its column is called.
PRECISE_PAIR = _TWO.format(r"[-+]?\d+\.\d{2,}") + f"|(?=.*[°º˚.])(?:{_COMPASS})"

_LAT = re.compile("lat|breite|纬|緯|^y|northing")
_LON = re.compile("lon|lng|länge|laenge|经|經|経|^x|easting")
_SAMPLE_ROWS, _MOST_OTHERS = 50, 200_000
# In degrees: how near the right order must come to the other file, and how far the wrong one stay.
_NEAR, _APART, _TIMES_AS_FAR = 3, 0.05, 5


class UnsettledOrder(UserError):
    """Either order gives places on Earth. Another file may show which is meant."""

    def __init__(self, message: str, column: str, sample: Floats) -> None:
        super().__init__(message)
        self.column, self.sample = column, sample

    @staticmethod
    def of(column: str, first: Floats, second: Floats, in_degrees: bool) -> UnsettledOrder:
        placed = np.column_stack([first, second])[np.isfinite(first + second)]
        placed = placed[placed.any(axis=1)]
        x, y = ("longitude", "latitude") if in_degrees else ("x", "y")
        message = (
            f"the pairs in {column!r} may be in either order; give --lat-column {column!r} if {y}"
            f" comes first, or --lon-column {column!r} if {x} does"
        )
        sample = placed[:: len(placed) // _SAMPLE_ROWS + 1] if in_degrees else placed[:0]
        return UnsettledOrder(message, column, sample)

    def settled_by(self, others: Collection[Rows]) -> dict[str, str]:
        """The option for the order that lies among the other rows, if only one of them does."""
        places = [_places(rows) for rows in others if len(rows) and not rows.planar]
        if not places or not len(self.sample):
            return {}
        x, y = np.concatenate(places, axis=1)
        (near, option), (far, _) = sorted(
            (np.median([np.hypot(x - lon, y - lat).min() for lon, lat in sample]), option)
            for sample, option in (
                (self.sample, "lon_column"),
                (self.sample[:, ::-1], "lat_column"),
            )
        )
        is_clear = near < _NEAR and far > max(_APART, _TIMES_AS_FAR * near)
        return {option: self.column} if is_clear else {}


def read_together(readers: Mapping[str, Callable[..., Rows]]) -> dict[str, Rows]:
    """A reader whose pairs the others settle is called again, with the option that says so."""
    loaded, doubts = {}, {}
    for name, read in readers.items():
        try:
            loaded[name] = read()
        except UnsettledOrder as doubt:
            # A copy has no traceback, which holds the whole file.
            doubts[name] = UnsettledOrder(str(doubt), doubt.column, doubt.sample)
    for name, question in doubts.items():
        if not (option := question.settled_by(loaded.values())):
            raise question
        loaded[name] = readers[name](**option)
    return {name: loaded[name] for name in readers}


def _places(rows: Rows) -> Floats:
    step = len(rows) // _MOST_OTHERS + 1
    return np.array([rows.table[axis].to_numpy()[::step] for axis in "xy"])


def split(text: Column) -> tuple[Column, Column]:
    """Null where a cell is not two numbers."""
    first, second = pc.extract_regex(text, _PLAIN).flatten()
    return first, second


def split_by_compass(text: Column) -> tuple[Column, Column]:
    """Longitude and latitude, of the cells whose compass sides tell them apart."""
    found = [pc.extract_regex(text, pattern) for pattern in COMPASS_PAIRS]
    x, y = (pc.coalesce(*(pc.struct_field(each, axis) for each in found)) for axis in "xy")
    return x, y


def lon_first_by_name(name: str) -> bool | None:
    """As in `lon_lat`, `xy` or `Position (lat, lng)`."""
    words = words_of(re.sub(r"[()]", " ", name))
    joined = "".join(words)
    # Opendatasoft's name for its pairs.
    if joined.startswith("geopoint"):
        return False
    lat, lon = _LAT.search(joined), _LON.search(joined)
    if lat and lon:
        return lon.start() < lat.start()
    axes = "".join(word for word in words if word in ("x", "y", "xy", "yx"))
    return {"xy": True, "yx": False}.get(axes)


def lon_first_by_range(first: Floats, second: Floats) -> bool | None:
    """Only a longitude passes 90°."""
    located = np.count_nonzero(~np.isnan(first + second))
    past = [
        np.count_nonzero((np.abs(axis) > 90) & (np.abs(axis) <= 360)) for axis in (first, second)
    ]
    return bool(past[0] > past[1]) if is_habit(int(max(past)), int(located)) else None


def is_habit(count: int, located: int) -> bool:
    """Whether so many odd positions show how a file is written. One among others is a slip."""
    return count >= max(located / 10, min(located, 2), 1)
