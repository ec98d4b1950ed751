"""Finds the elements that may touch a region, without holding the positions of the others.

Each element has a bit for each side of the region that it lies wholly beyond. Ids that follow each
other mostly lie together, so those bits are kept only where they change.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearwise_server.ingest.osm.elements import (
    Batch,
    Block,
    Mask,
    Type,
    items,
    lengths,
    run_starts,
    starts_of,
)
from nearwise_server.ingest.osm.gathering import OnProgress, decoded
from nearwise_server.ingest.region import Region
from nearwise_server.model.sparse import Ints

Sides = NDArray[np.uint8]
_EVERY_SIDE = np.uint8(15)


class _Runs:
    """The sides of the elements of one type, whose ids must rise."""

    def __init__(self) -> None:
        self._last_id = np.iinfo(np.int64).min
        self._first_ids, self._sides = [np.array([self._last_id])], [np.array([_EVERY_SIDE])]

    def add(self, ids: Ints, sides: Sides) -> bool:
        """Returns whether the ids rise."""
        rise = bool((ids > np.append(self._last_id, ids[:-1])).all())
        changes = run_starts(sides)
        self._first_ids.append(ids[changes])
        self._sides.append(sides[changes])
        self._last_id = int(ids.max(initial=self._last_id))
        return rise

    def close(self) -> None:
        if len(self._sides) > 1:
            self._first_ids = [np.concatenate(self._first_ids)]
            self._sides = [np.concatenate(self._sides)]

    def of(self, ids: Ints) -> Sides:
        """An id that the file lacks gets another's sides, which can only make a shape larger."""
        return self._sides[0][np.searchsorted(self._first_ids[0], ids, "right") - 1]


class RegionFilter:
    """It passes everything if the file is not sorted, as a small one may not be."""

    def __init__(self, region: Region, blocks: Sequence[Block], on_progress: OnProgress):
        self._region, self._runs = region, {Type.NODE: _Runs(), Type.WAY: _Runs()}
        self._is_sorted = self._survey(blocks, on_progress)
        for runs in self._runs.values():
            runs.close()

    def may_touch(self, batch: Batch) -> Mask:
        if not self._is_sorted:
            return np.ones(len(batch.table), bool)
        return np.asarray(self._sides(batch) == 0)

    def _survey(self, blocks: Sequence[Block], on_progress: OnProgress) -> bool:
        has_ways = False
        for block in decoded(blocks, lambda _: None, on_progress):
            for batch, _ in block:
                if batch.type is Type.RELATION:
                    continue
                if batch.type is Type.WAY:
                    has_ways = True
                    self._runs[Type.NODE].close()
                elif has_ways:
                    return False
                if not self._runs[batch.type].add(batch.table["id"].to_numpy(), self._sides(batch)):
                    return False
        return True

    def _sides(self, batch: Batch) -> Sides:
        table = batch.table
        if batch.type is Type.NODE:
            return self._beyond(table["x"].to_numpy(), table["y"].to_numpy())
        refs = items(table["refs"])
        if batch.type is Type.WAY:
            sides = self._runs[Type.NODE].of(refs)
        else:
            sides, types = np.full(len(refs), _EVERY_SIDE), items(table["ref_types"])
            for type, runs in self._runs.items():
                sides[types == type] = runs.of(refs[types == type])
        counts = lengths(table["refs"])
        shared = np.bitwise_and.reduceat(np.append(sides, _EVERY_SIDE), starts_of(counts)[:-1])
        return np.where(counts > 0, shared, _EVERY_SIDE)

    def _beyond(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> Sides:
        west, south, east, north = self._region
        across = [x < west, x > east] if west <= east else [(x < west) & (x > east)]
        sides = np.zeros(len(x), np.uint8)
        for bit, is_beyond in enumerate([y < south, y > north, *across]):
            sides |= is_beyond.view(np.uint8) << bit
        return sides
