"""From nodes, ways and relations to shapes. WKB is put together from its pieces, in bulk."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.ingest.osm.elements import (
    Mask,
    Type,
    binary,
    items,
    lengths,
    lists,
    look_up,
    owners,
    run_starts,
    starts_of,
)
from nearwise_server.ingest.osm.gathering import Members, are_on_globe
from nearwise_server.ingest.osm.tags import Tags
from nearwise_server.model.extras import geo_library
from nearwise_server.model.sparse import Ints

Points = NDArray[np.float64]
# The codes of WKB.
_POINT, _LINE, _POLYGON, _LINES, _COLLECTION = 1, 2, 3, 5, 7
_AREA_TYPES = ("multipolygon", "boundary")
# Shapes are made for this many elements at a time, which bounds the memory for their nodes.
_BATCH_ROWS = 1 << 13
_NOTHING = pa.scalar(b"", pa.large_binary())


class _Outlines(NamedTuple):
    """The nodes of some ways, with NaN for each that lies outside the extract."""

    counts: Ints
    points: Points

    def take(self, ways: Ints) -> _Outlines:
        counts = self.counts[ways]
        shifts = starts_of(self.counts)[ways] - starts_of(counts)[:-1]
        return _Outlines(counts, self.points[np.repeat(shifts, counts) + np.arange(counts.sum())])

    def are_whole(self) -> Mask:
        gaps = np.flatnonzero(np.isnan(self.points[:, 0]))
        whole = self.counts > 0
        whole[np.searchsorted(starts_of(self.counts), gaps, "right") - 1] = False
        return whole


class _Parts(NamedTuple):
    """Simple shapes, each of which is part of an element's."""

    owners: Ints
    is_line: Mask
    wkb: pa.Array

    def take(self, at: Ints) -> _Parts:
        return _Parts(self.owners[at], self.is_line[at], self.wkb.take(at))


def shapes_of(
    elements: pa.Table, types: Ints, tags: Tags, members: Members, taken: Mask
) -> pa.ChunkedArray:
    """WKB for each that is taken, or null where nothing of it is in the file. `types` must rise."""
    is_area = (types == Type.RELATION) & tags.having("type", _AREA_TYPES.__contains__)
    # Other relations, such as a campus, are the sum of their members.
    only_lines = np.where(
        types == Type.WAY,
        tags.having("area", "no".__eq__),
        is_area | tags.having("type", "route".__eq__),
    )
    pieces = []
    bounds = {*range(0, len(types), _BATCH_ROWS), *np.flatnonzero(run_starts(types)).tolist()}
    for start, end in pairwise([*sorted(bounds), len(types)]):
        rows = start + np.flatnonzero(taken[start:end])
        own = elements[start:end].filter(taken[start:end])
        points = np.column_stack([own["x"].to_numpy(), own["y"].to_numpy()])
        if types[start] == Type.NODE:
            pieces.append(_points(points))
            continue
        if types[start] == Type.WAY:
            shapes, whole = _of_ways(own, ~only_lines[rows], members)
        else:
            shapes, whole = _of_relations(own, is_area[rows], ~only_lines[rows], members)
        # The centre that Overpass gives is of the whole, so it is better than a fragment.
        by_centre = ~np.isnan(points[:, 0]) & ~whole
        pieces.append(pc.if_else(by_centre, _points(points), shapes) if by_centre.any() else shapes)
    return pa.chunked_array(pieces, pa.large_binary())


def _of_ways(ways: pa.Table, may_be_area: Mask, members: Members) -> tuple[pa.Array, Mask]:
    """Their shapes, and which of those are whole."""
    outlines = _outlines(ways, members)
    return _collected([_way_parts(outlines, may_be_area)], len(ways)), outlines.are_whole()


def _of_relations(
    relations: pa.Table, is_area: Mask, may_hold_areas: Mask, members: Members
) -> tuple[pa.Array, Mask]:
    refs, types = items(relations["refs"]), items(relations["ref_types"])
    owner, count = owners(relations["refs"]), len(relations)
    of_way, outlines = owner[types == Type.WAY], _member_outlines(refs[types == Type.WAY], members)
    ways = _way_parts(outlines, may_hold_areas[of_way])
    ways = ways._replace(owners=of_way[ways.owners])
    has_ways = np.bincount(ways.owners, minlength=count) > 0
    whole = has_ways & (np.bincount(of_way[~outlines.are_whole()], minlength=count) == 0)
    borders = np.flatnonzero((is_area & whole)[of_way])
    areas = _enclosed_areas(outlines.take(borders), of_way[borders])
    ways = ways.take(np.flatnonzero(~np.isin(ways.owners, areas.owners)))
    of_node, points = owner[types == Type.NODE], members.positions.of(refs[types == Type.NODE])
    counts = ~np.isnan(points[:, 0]) & ~(is_area & has_ways)[of_node]
    nodes = _Parts(of_node[counts], np.zeros(counts.sum(), bool), _points(points[counts]))
    return _collected([areas, ways, nodes], count), whole


def _outlines(ways: pa.Table, members: Members) -> _Outlines:
    return _Outlines(lengths(ways["refs"]), way_points(ways, members))


def way_points(ways: pa.Table, members: Members) -> Points:
    """The position of each of their nodes in turn, or NaN where the file lacks it."""
    counts, points = lengths(ways["refs"]), members.positions.of(items(ways["refs"]))
    if ways["ref_x"].null_count < len(ways):
        inline = np.column_stack([items(ways["ref_x"]), items(ways["ref_y"])])
        given = are_on_globe(*inline.T)
        points[np.flatnonzero(np.repeat(lengths(ways["ref_x"]) > 0, counts))[given]] = inline[given]
    return points


def _member_outlines(ids: Ints, members: Members) -> _Outlines:
    """A way that the file lacks has no nodes. Of one that is listed twice, the fuller counts."""
    listed, outlines = members.ways["id"].to_numpy(), _outlines(members.ways, members)
    order = np.lexsort((-outlines.counts, ~outlines.are_whole(), listed))
    places, found = look_up(listed[order], ids)
    ways = np.full(len(ids), -1)
    ways[found] = order[places[found]]
    return outlines._replace(counts=np.append(outlines.counts, 0)).take(ways % (len(listed) + 1))


def _way_parts(outlines: _Outlines, may_be_area: Mask) -> _Parts:
    """An area if a way is whole and closed. Else its stretches, with no line across a gap."""
    points, starts = outlines.points, starts_of(outlines.counts)
    present = ~np.isnan(points[:, 0])
    begins = run_starts(present)
    begins[starts[:-1][outlines.counts > 0]] = True
    firsts = np.flatnonzero(begins)
    sizes = np.diff(firsts, append=len(points))[present[firsts]]
    firsts = firsts[present[firsts]]
    way = np.searchsorted(starts, firsts, "right") - 1
    is_closed = (points[firsts] == points[firsts + sizes - 1]).all(axis=1)
    is_area = may_be_area[way] & (sizes == outlines.counts[way]) & (sizes > 3) & is_closed
    codes = np.select([is_area, sizes > 1], [_POLYGON, _LINE], _POINT)
    # A polygon gives the number of its rings before that of its points. A point gives neither.
    heads = _heads(codes, np.where(is_area, 1, sizes), sizes, numbers=codes - 1)
    coordinates = binary(points if present.all() else points[present], 16 * sizes)
    return _Parts(way, codes == _LINE, pc.binary_join_element_wise(heads, coordinates, _NOTHING))


def _enclosed_areas(borders: _Outlines, of_way: Ints) -> _Parts:
    """Holes may touch, and an edge that two rings share borders nothing."""
    shapely = geo_library("shapely")
    way = np.repeat(np.arange(len(of_way)), borders.counts)
    # As complex numbers, points can be compared and sorted.
    points = np.ascontiguousarray(borders.points).view(np.complex128)[:, 0]
    at = np.flatnonzero((way[:-1] == way[1:]) & (points[:-1] != points[1:]))
    low, high = np.minimum(points[at], points[at + 1]), np.maximum(points[at], points[at + 1])
    owner = of_way[way[at]]
    order = np.lexsort((low, high, owner))
    firsts = np.flatnonzero(run_starts(low[order]) | run_starts(high[order]) | run_starts(owner))
    is_border = np.zeros(len(points), bool)
    is_border[at[order[firsts[np.diff(firsts, append=len(order)) % 2 == 1]]]] = True
    # Edges that follow each other make one line.
    ends_edge = np.roll(is_border, 1)
    begins, on_line = is_border & ~ends_edge, is_border | ends_edge
    lines = shapely.linestrings(borders.points[on_line], indices=np.cumsum(begins)[on_line] - 1)
    relations, numbers = np.unique(of_way[way[begins]], return_inverse=True)
    areas = np.empty(0, object)
    if len(lines):
        merged = shapely.line_merge(shapely.multilinestrings(lines, indices=numbers))
        areas = shapely.build_area(shapely.union_all(merged[:, None], axis=1))
    found = ~shapely.is_empty(areas)
    wkb = pa.array(shapely.to_wkb(areas[found]), pa.large_binary())
    return _Parts(relations[found], np.zeros(len(wkb), bool), wkb)


def _collected(groups: list[_Parts], count: int) -> pa.Array:
    """Each element's only part, or the collection of its parts."""
    parts = groups[0]
    if len(groups) > 1:
        owner, is_line, wkb = zip(*groups, strict=True)
        parts = _Parts(np.concatenate(owner), np.concatenate(is_line), pa.concat_arrays(wkb))
        parts = parts.take(np.argsort(parts.owners, kind="stable"))
    sizes = np.bincount(parts.owners, minlength=count)
    if (sizes == 1).all():
        return parts.wkb
    all_lines = np.bincount(parts.owners[parts.is_line], minlength=count) == sizes
    heads = _heads(np.where(all_lines, _LINES, _COLLECTION), sizes, numbers=1)
    bodies = pc.binary_join(lists(sizes, parts.wkb), _NOTHING)
    heads = pc.if_else(sizes > 1, heads, pc.if_else(sizes == 1, _NOTHING, None))
    return pc.binary_join_element_wise(heads, bodies, _NOTHING)


def _points(points: Points) -> pa.Array:
    count = len(points)
    heads = _heads(np.full(count, _POINT), numbers=0)
    wkb = pc.binary_join_element_wise(heads, binary(points, np.full(count, 16)), _NOTHING)
    return pc.if_else(np.isnan(points).any(axis=1), None, wkb)


def _heads(codes: Ints, *counts: Ints, numbers: Ints | int) -> pa.Array:
    """The mark of byte order, the code, and the first few `numbers` of the counts."""
    words = np.column_stack([codes, *counts]).astype("<u4").view(np.uint8)
    whole = np.column_stack([np.ones(len(codes), np.uint8), words])
    sizes = np.broadcast_to(5 + 4 * numbers, len(codes))
    return binary(whole[np.arange(whole.shape[1]) < sizes[:, None]], sizes)
