"""From an extract to the segments of its walkable ways."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from nearwise_server.ingest.blaming import blaming
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.osm import walkable
from nearwise_server.ingest.osm.elements import Type, items, owners, run_starts
from nearwise_server.ingest.osm.files import Gathered, gathered
from nearwise_server.ingest.osm.outlines import way_points
from nearwise_server.ingest.parts import EXTRACT_EXTENSIONS, is_extract, parts_of, shown
from nearwise_server.ingest.region import Region
from nearwise_server.ingest.source import Progress
from nearwise_server.ingest.summary import StreetSummary
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Kind
from nearwise_server.model.streets import STREETS_SCHEMA, Streets

# The shortest walk between two places in a region may leave it, as to reach a bridge.
REGION_MARGIN_METRES = 2_000
_WHAT_TO_LOAD = "load streets from an OpenStreetMap extract of the area, such as city.osm.pbf"


def read_streets(
    path: str | Path, region: str = "", summary: StreetSummary | None = None
) -> Streets:
    """With a `region`, only the streets in and around it. `summary` is told what was left out."""
    summary = summary or StreetSummary(shown(path))
    path, kind, options = street_load(Path(path), region)
    with blaming(summary.file, options):
        found = gathered(_one_extract(path), kind, options, Progress())
        box = Region.parse(options.region, planar=False) if region else None
        streets = _segments(found, box, summary)
        if region:
            summary.region = f"{region}, and {REGION_MARGIN_METRES // 1000} km around it"
        if not len(streets):
            where = " in --region, which is WEST,SOUTH,EAST,NORTH" if region else ""
            raise UserError(f"it has no walkable way{where}; {_WHAT_TO_LOAD}")
        if not streets.table["on_ground"].to_numpy().any():
            raise UserError(f"its walkable ways are all bridges and tunnels; {_WHAT_TO_LOAD}")
    return streets


def street_load(path: Path, region: str) -> tuple[Path, Kind, ReadOptions]:
    """What `read_streets` takes from a file, as `read_once` is told it."""
    around = str(Region.parse(region, False).widened(REGION_MARGIN_METRES)) if region else ""
    return path, Kind.OBJECTS, ReadOptions(tag=walkable.TAGS, region=around)


def _one_extract(path: Path) -> Path:
    file, *others = parts_of(path)
    if others:
        raise UserError("streets come from one OpenStreetMap file; merge these into one first")
    if not is_extract(file):
        raise UserError(f"its extension is none of {EXTRACT_EXTENSIONS}; {_WHAT_TO_LOAD}")
    return file


def _segments(found: Gathered, region: Region | None, summary: StreetSummary) -> Streets:
    elements, tags = found.elements, found.tags
    exists = ~elements["deleted"].to_numpy()
    is_street = exists & (found.types == Type.WAY) & walkable.are_streets(tags)
    is_taken = is_street & walkable.are_walkable(tags)
    is_barrier = exists & (found.types == Type.NODE) & walkable.bar_the_way(tags)

    ways = elements.filter(is_taken)
    nodes, way = items(ways["refs"]), owners(ways["refs"])
    lon, lat = way_points(ways, found.members).T
    # Each segment is known by the place of its first node.
    firsts = np.flatnonzero((way[:-1] == way[1:]) & (nodes[:-1] != nodes[1:]))
    is_whole = ~np.isnan(lon[firsts] + lon[firsts + 1])
    firsts = firsts[is_whole]
    if region:
        xs, ys = (np.stack([axis[firsts], axis[firsts + 1]]) for axis in (lon, lat))
        firsts = firsts[region.may_touch(xs.min(0), ys.min(0), xs.max(0), ys.max(0))]
    else:
        # In a region these would count what lies outside, in one format and not in another.
        summary.skipped["ways closed to walkers"] = int((is_street & ~is_taken).sum())
        summary.skipped["segments that leave the extract"] = int((~is_whole).sum())
    is_barred = np.isin(nodes, elements["id"].to_numpy()[is_barrier])
    is_open = ~(is_barred[firsts] | is_barred[firsts + 1])
    summary.skipped["segments at a barrier"] = int((~is_open).sum())
    firsts = firsts[is_open]
    summary.ways = int(run_starts(way[firsts]).sum())

    columns = {"on_ground": walkable.are_on_ground(tags)[is_taken][way[firsts]]}
    for end, at in ("from", firsts), ("to", firsts + 1):
        columns |= {f"{end}_node": nodes[at], f"{end}_lon": lon[at], f"{end}_lat": lat[at]}
    return Streets(pa.table(columns, schema=STREETS_SCHEMA))
