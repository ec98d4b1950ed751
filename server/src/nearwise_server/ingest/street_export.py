"""Writing streets as OpenStreetMap XML that reads back as the same segments."""

import bz2
import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest.export import drafted
from nearwise_server.ingest.reading import by_extension
from nearwise_server.model.streets import Streets

_OPENERS: dict[str, Callable[..., Any]] = {
    ".osm": open,
    ".osm.gz": partial(gzip.open, compresslevel=6),
    ".osm.bz2": bz2.open,
}
_HEAD = b"""<?xml version="1.0" encoding="UTF-8"?>
<osm version="0.6" generator="Nearwise">
"""


def write_streets(streets: Streets, path: Path) -> None:
    """Nodes keep their ids. Ways are numbered anew, and have only the tags that walking needs."""
    allowed = f"one of {' '.join(_OPENERS)}, as streets are written as OpenStreetMap XML"
    opener = by_extension(path, _OPENERS, allowed)
    with drafted(path) as draft, opener(draft, "wb") as file:
        file.write(_HEAD)
        file.write(_nodes(streets.table))
        file.write(_ways(streets.table))
        file.write(b"</osm>\n")


def _nodes(table: pa.Table) -> pa.Buffer:
    ids, lon, lat = (
        np.append(table[f"from_{name}"], table[f"to_{name}"]) for name in ("node", "lon", "lat")
    )
    ids, at = np.unique(ids, return_index=True)
    return _text('<node id="', ids, '" version="1" lat="', lat[at], '" lon="', lon[at], '"/>\n')


def _ways(table: pa.Table) -> pa.Buffer:
    """Segments that follow on from each other make one way."""
    start, end, on_ground = (table[n].to_numpy() for n in ("from_node", "to_node", "on_ground"))
    breaks = (start[1:] != end[:-1]) | (on_ground[1:] != on_ground[:-1])
    is_first, is_last = np.append(True, breaks), np.append(breaks, True)
    opening = _joined('<way id="', np.cumsum(is_first), '" version="1"><nd ref="', start, '"/>')
    bridge = pc.if_else(on_ground, "", '<tag k="bridge" v="yes"/>')
    closing = _joined('<tag k="highway" v="path"/>', bridge, "</way>\n")
    nothing = pa.scalar("", pa.large_string())
    before, after = pc.if_else(is_first, opening, nothing), pc.if_else(is_last, closing, nothing)
    return _text(before, '<nd ref="', end, '"/>', after)


def _joined(*pieces: Any) -> pa.Array:
    """Each is a text, or a column. Numbers get the fewest digits that read back as they are."""
    return pc.binary_join_element_wise(*(pc.cast(one, pa.large_string()) for one in (*pieces, "")))


def _text(*pieces: Any) -> pa.Buffer:
    lines = _joined(*pieces)
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, pa.scalar("", lines.type))[0].as_buffer()
