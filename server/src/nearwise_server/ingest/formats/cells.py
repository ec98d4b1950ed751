"""Grids of text, as CSV files and workbooks hold them: the header, padding and blank rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.ingest.column_names import header_score
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.source import Source
from nearwise_server.model.escaping import FORMULA

# How far down a title may push the header.
HEADER_SEARCH_ROWS = 50
_PADDING = " \t\r\n\0\xa0\u3000\ufeff"


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int, int]:
    """The header's index and score. With a score of 0 it is only the first of the fullest rows."""
    scores = [header_score(row, options) for row in rows]
    ranks = scores if any(scores) else [sum(map(bool, row)) for row in rows]
    index = ranks.index(max(ranks))
    return index, scores[index]


def grid_source(
    header: Sequence[str], columns: Sequence[pa.ChunkedArray], numbers: NDArray[np.int64], unit: str
) -> Source:
    named, uses = {}, Counter[str]()
    blank = np.ones(len(numbers), bool)
    for position, (title, cells) in enumerate(zip(header, columns, strict=True), start=1):
        name, values = title.strip(_PADDING), _tidy(cells)
        if name or values.null_count < len(values):
            name = name or f"column {position}"
            uses[name] += 1
            named[name if uses[name] == 1 else f"{name} (#{uses[name]})"] = values
            blank &= values.is_null().to_numpy()
    return Source(pa.table(named), numbers, unit, untyped=True).without(blank)


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim(cells, _PADDING)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        # The apostrophe that keeps a spreadsheet from running the text is not part of it.
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells
