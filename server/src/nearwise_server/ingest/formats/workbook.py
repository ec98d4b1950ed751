"""Excel and OpenDocument workbooks."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearwise_server.ingest.formats.cells import HEADER_SEARCH_ROWS, find_header, grid_source
from nearwise_server.ingest.sizes import check_archive
from nearwise_server.ingest.source import Load, Source, choose_layer
from nearwise_server.model.errors import UserError
from nearwise_server.model.extras import geo_library


def read_workbook(load: Load) -> Source:
    check_archive(load.path)
    calamine = geo_library("python_calamine")
    try:
        with calamine.CalamineWorkbook.from_path(load.path) as workbook:
            name, sheet = _choose_sheet(load, workbook)
            rows = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise UserError(f"it is not a readable workbook: {error}") from error
    if not rows:
        raise UserError(f"sheet {name!r} is empty; it must have at least a header")
    load.summary.columns["sheet"] = name
    top = _as_text(rows[:HEADER_SEARCH_ROWS])
    index, _ = find_header(top, load.options)
    body = rows[index + 1 :]
    columns = [
        pa.chunked_array([[_cell_text(row[position]) for row in body]], pa.large_string())
        for position in range(len(top[index]))
    ]
    return grid_source(top[index], columns, np.arange(len(body)) + index + 2, "row")


def _choose_sheet(load: Load, workbook: Any) -> tuple[str, Any]:
    """Sheets that name no position, such as a cover or notes, are passed over."""
    names = workbook.sheet_names
    if load.options.layer:
        names = [choose_layer(names, load.options.layer, "sheet")]
    sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    located = []
    for name, sheet in sheets.items():
        top = _as_text(sheet.to_python(nrows=HEADER_SEARCH_ROWS))
        if top and find_header(top, load.options)[1]:
            located.append(name)
    name = choose_layer(located or names, "", "sheet")
    return name, sheets[name]


def _as_text(rows: list[list[object]]) -> list[list[str]]:
    return [[_cell_text(cell) for cell in row] for row in rows]


def _cell_text(cell: object) -> str:
    # A workbook holds the id 17 as 17.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
