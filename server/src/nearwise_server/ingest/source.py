"""What every reader is given, and what it hands back."""

import gzip
import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.summary import LoadSummary
from nearwise_server.kinds.vocabulary import KindTable, load_table
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.sparse import thinned

# Where readers put a geometry that has no column of its own. No header holds a NUL.
GEOMETRY = "\0geometry"
# Words for an element of OpenStreetMap, from tags that have no column in the table.
CHOSEN_BY = "\0chosen by"
UNNAMED = "unnamed"
# The column for the name of a KML folder, which is often all that says what its places are.
FOLDER = "folder"
_SECONDS_BETWEEN_REPORTS = 3.0


class Progress:
    """Logs how far a load has come, every few seconds, so that a short one says nothing."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, text: str) -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_REPORTS:
            self._last = time.monotonic()
            logging.getLogger("nearwise.loading").info("  %s", text)


@dataclass(frozen=True)
class Load:
    """One file being read."""

    path: Path
    kind: Kind
    options: ReadOptions
    summary: LoadSummary
    progress: Progress = field(default_factory=Progress)
    # Its name within a folder or a glob.
    part: str = ""

    @cached_property
    def region(self) -> Region | None:
        text = self.options.region
        return Region.parse(text, self.options.planar) if text else None

    @cached_property
    def kinds(self) -> KindTable:
        return load_table(self.options.kinds)

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def open_text(self) -> TextIO:
        encoding = self.options.encoding or "utf-8"
        if encoding.lower() in ("utf-8", "utf8"):
            encoding = "utf-8-sig"
        if self.compressed:
            return gzip.open(self.path, "rt", encoding=encoding, newline="")
        return self.path.open(encoding=encoding, newline="")

    def reject(self, place: str, message: str, cause: str, count: int = 1) -> None:
        """Stop at a bad row, or count it and others like it if they are to be skipped."""
        if not self.options.skip_bad_rows:
            raise UserError(f"{place}: {message} (--skip-bad-rows skips such rows)")
        self.summary.skip(cause, count, f"{self.part}: {place}" if self.part else place)


class Page(NamedTuple):
    """What a web service's answer says of the whole."""

    rows: int = 0
    # 0 if it does not say.
    total: int = 0
    has_next: bool = False

    @staticmethod
    def joined(pages: list[Page]) -> Page:
        rows, totals, have_next = zip(*pages, strict=True)
        return Page(sum(rows), max(totals), all(have_next))


@dataclass(frozen=True)
class Source:
    """A file's own columns, before any has been given a meaning."""

    table: pa.Table
    # Each row's place in the file, as in "line 7".
    numbers: NDArray[np.int64]
    unit: str
    # The format has only text, so types are found from the values.
    untyped: bool = False
    # The decimal marks that the file may use, the likelier first.
    decimal_marks: str = "."
    # The columns are OpenStreetMap tags, and the rows its elements.
    tagged: bool = False
    crs: str = ""
    planar: bool = False
    # Written by Nearwise, so each row with a shape already has its position.
    exported: bool = False
    # An export, or a program's write: no row is a placeholder, and no cell is to be respelt.
    verbatim: bool = False
    # Adds attributes that are too sparse for the table, given which of its rows have become rows.
    with_other_attributes: Callable[[Rows, NDArray[np.int64]], Rows] = lambda rows, _: rows
    # The name of each part, after the number from which its rows count on.
    parts: Sequence[tuple[int, str]] = ()
    # How many rows were passed over as outside the region. `numbers` counts them too.
    unread: int = 0
    page: Page = field(default_factory=Page)

    @staticmethod
    def in_order(table: pa.Table, unit: str, crs: str = "") -> Source:
        return Source(table, np.arange(1, len(table) + 1), unit, crs=crs)

    def place(self, index: int) -> str:
        if self.tagged:
            return str(self.table["id"][index])
        number = int(self.numbers[index])
        if len(self.parts) < 2:
            return f"{self.unit} {number}"
        start, name = self.parts[bisect_left(self.parts, (number,)) - 1]
        return f"{name}: {self.unit} {number - start}"

    @property
    def extent(self) -> int:
        """No row's number is greater."""
        return max(int(self.numbers.max(initial=0)), len(self.numbers) + self.unread)

    def without(self, dropped: NDArray[np.bool_]) -> Source:
        if not dropped.any():
            return self
        kept, width = pa.array(~dropped), self.table.num_columns
        columns = [thinned(column.filter(kept), width) for column in self.table.columns]
        table = pa.Table.from_arrays(columns, schema=self.table.schema)
        return replace(self, table=table, numbers=self.numbers[~dropped])


def choose_layer(names: Sequence[str], wanted: str, noun: str) -> str:
    """The layer or sheet asked for, or else the only one."""
    if wanted in names:
        return wanted
    if not names:
        raise UserError(f"it has no {noun} with positions")
    if not wanted and len(names) == 1:
        return names[0]
    problem = f"it has no {noun} {wanted!r}" if wanted else f"it has more than one {noun}"
    raise UserError(f"{problem}; choose with --layer from {listed(names)}")


def listed(names: Sequence[str], limit: int = 30) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:limit])
    return shown + (" ..." if len(names) > limit else "")
