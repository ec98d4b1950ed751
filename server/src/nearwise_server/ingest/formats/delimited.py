"""CSV and TSV."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nearwise_server.ingest.formats.cells import HEADER_SEARCH_ROWS, find_header, grid_source
from nearwise_server.ingest.sizes import MAX_LINE_BYTES, check_stream
from nearwise_server.ingest.source import Load, Source
from nearwise_server.model.errors import UserError

_SEPARATORS = ",;\t|"
_BATCH_ROWS = 1 << 14


class _Header(NamedTuple):
    separator: str
    names: list[str]
    last_line: int


def read_delimited(load: Load) -> Source:
    check_stream(load.path, has_lines=True)
    csv.field_size_limit(MAX_LINE_BYTES)
    header = _find_header(load)
    source = _read_one_row_a_line(load, header) or _read_row_by_row(load, header)
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    return replace(source, decimal_marks=".," if header.separator == ";" else ".")


def _find_header(load: Load) -> _Header:
    candidates = []
    with load.open_text() as file:
        lines = list(islice(file, HEADER_SEARCH_ROWS))
    if not any(line.strip() for line in lines):
        raise UserError("it is empty; it must have at least a header")
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, last_lines = zip(*((row, reader.line_num) for row in reader), strict=True)
        index, score = find_header(rows, load.options)
        header = _Header(separator, rows[index], last_lines[index])
        candidates.append((score, len(header.names), header))
    return max(candidates, key=lambda candidate: candidate[:2])[2]


def _read_one_row_a_line(load: Load, header: _Header) -> Source | None:
    """The fast way. None if some line is not a whole row, for Arrow cannot say which."""
    keys = [str(position) for position in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(load.path, compression="gzip" if load.compressed else None),
            pyarrow.csv.ReadOptions(
                skip_rows=header.last_line,
                column_names=keys,
                encoding=load.options.encoding or "utf8",
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    # A line break may be a stray quote swallowing rows, and Arrow sees no quote after a space.
    for column in table.columns:
        marks = pc.match_substring(column, "\n"), pc.match_substring(column, "\r")
        if any(pc.any(found).as_py() for found in (*marks, pc.starts_with(column, ' "'))):
            return None
    lines = np.arange(len(table)) + header.last_line + 1
    return grid_source(header.names, table.columns, lines, "line")


def _read_row_by_row(load: Load, header: _Header) -> Source:
    lines: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in header.names]
    rows = _whole_rows(load, header)
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines += (line for line, _ in batch)
        for position, column in enumerate(chunks):
            column.append(pa.array([row[position] for _, row in batch], pa.large_string()))
    columns = [pa.chunked_array(column, pa.large_string()) for column in chunks]
    return grid_source(header.names, columns, np.array(lines, np.int64), "line")


def _whole_rows(load: Load, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row that fits the header, with the line on which it starts."""
    width = len(header.names)
    # A header that ends in a separator asks for no more cells.
    needed = max((at + 1 for at, name in enumerate(header.names) if name.strip()), default=0)
    with load.open_text() as file:
        body = islice(file, header.last_line, None)
        reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
        while True:
            lines_read = reader.line_num
            line = header.last_line + lines_read + 1
            try:
                row = next(reader)
            except StopIteration:
                return
            except csv.Error:
                message = "a quoted cell is not closed, or has text after its closing quote"
                load.reject(f"line {line}", message, "stray quote", reader.line_num - lines_read)
                continue
            if len(row) == width:
                yield line, row
            elif len(row) >= needed and not "".join(row[width:]).strip():
                yield line, (row + [""] * width)[:width]
            elif "".join(row).strip():
                message = f"the number of cells is {len(row)}; it must be {width}, as in the header"
                load.reject(f"line {line}", message, "wrong number of cells")
