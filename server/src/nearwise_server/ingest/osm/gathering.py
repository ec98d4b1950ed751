"""Takes some elements from a file, with what their shapes are made of, and holds nothing else."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearwise_server.ingest.osm.elements import (
    Batch,
    Block,
    Mask,
    Type,
    items,
    joined,
    look_up,
    run_starts,
)
from nearwise_server.model.sparse import Ints

# Is told how much of a pass through the file is done, from 0 to 1.
OnProgress = Callable[[float], None]
_THREADS = min(os.process_cpu_count() or 1, 4)


def are_on_globe(x: NDArray[np.float64], y: NDArray[np.float64]) -> Mask:
    return np.asarray((np.abs(x) <= 180) & (np.abs(y) <= 90))


class Positions:
    """Of some nodes, whose ids are given first."""

    def __init__(self, ids: Ints):
        self._ids = ids
        # The last row is for every node that is not here.
        self._xy = np.full((len(ids) + 1, 2), np.nan)

    def fill(self, nodes: pa.Table) -> None:
        places, wanted = look_up(self._ids, nodes["id"].to_numpy())
        x, y = nodes["x"].to_numpy(), nodes["y"].to_numpy()
        wanted &= are_on_globe(x, y) & ~nodes["deleted"].to_numpy()
        places = places[wanted]
        self._xy[places, 0], self._xy[places, 1] = x[wanted], y[wanted]

    def of(self, ids: Ints) -> NDArray[np.float64]:
        """A row of x and y for each, with NaN for a node that the file lacks."""
        places, found = look_up(self._ids, ids)
        places[~found] = -1
        return self._xy.take(places, axis=0)


class Members(NamedTuple):
    """What the shapes of some ways and relations are made of."""

    # The ways of the relations.
    ways: pa.Table
    # Of the nodes of all the ways and relations.
    positions: Positions


class Extract(NamedTuple):
    # The elements that were wanted, in the order of the file.
    chosen: dict[Type, pa.Table]
    members: Members


def decoded[T](
    blocks: Sequence[Block], work: Callable[[Batch], T], on_progress: OnProgress
) -> Iterator[list[tuple[Batch, T]]]:
    """Each block's batches, with the result of `work` on each. Threads stay a little ahead."""

    def decode(block: Block) -> list[tuple[Batch, T]]:
        return [(batch, work(batch)) for batch in block()]

    with ThreadPoolExecutor(_THREADS, "nearwise-osm") as threads:
        ahead: deque[Future[list[tuple[Batch, T]]]] = deque()
        for number, block in enumerate(blocks):
            on_progress(number / len(blocks))
            ahead.append(threads.submit(decode, block))
            if len(ahead) > 2 * _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def gather(
    blocks: Sequence[Block], is_wanted: Callable[[Batch], Mask], on_progress: OnProgress
) -> Extract:
    """Nearly every file has nodes, then ways, then relations.

    So it is read from its end: whatever refers to an element is then known before that comes by.
    A file in another order takes two more passes.
    """
    chosen: dict[Type, list[pa.Table]] = {each: [] for each in Type}
    parts, in_order, last = _Parts(chosen), True, Type.RELATION
    for block in decoded(blocks[::-1], lambda one: one.table.filter(is_wanted(one)), on_progress):
        for batch, wanted in reversed(block):
            chosen[batch.type].append(wanted)
            in_order, last = in_order and batch.type <= last, batch.type
            if in_order:
                parts.offer(batch)
    if not in_order:
        parts = _Parts(chosen)
        for type in Type.WAY, Type.NODE:
            for block in decoded(blocks, lambda _: None, on_progress):
                for batch, _ in block:
                    if batch.type is type:
                        parts.offer(batch)
    tables = {type: joined(tables[::-1]) for type, tables in chosen.items()}
    positions = parts.positions or Positions(np.empty(0, np.int64))
    return Extract(tables, Members(joined(parts.ways), positions))


class _Parts:
    """Keeps what chosen elements refer to. Ways must be offered first, and then nodes."""

    def __init__(self, chosen: dict[Type, list[pa.Table]]):
        self._chosen = chosen
        self._way_ids: Ints | None = None
        self.ways: list[pa.Table] = []
        self.positions: Positions | None = None

    def offer(self, batch: Batch) -> None:
        if batch.type is Type.WAY:
            if self._way_ids is None:
                self._way_ids = _distinct([self._members(Type.WAY)])
            is_member = look_up(self._way_ids, batch.table["id"].to_numpy())[1]
            self.ways.append(batch.table.filter(is_member & ~batch.table["deleted"].to_numpy()))
        elif batch.type is Type.NODE:
            if self.positions is None:
                refs = [items(ways["refs"]) for ways in self._chosen[Type.WAY] + self.ways]
                self.positions = Positions(_distinct([*refs, self._members(Type.NODE)]))
            self.positions.fill(batch.table)

    def _members(self, type: Type) -> Ints:
        relations = joined(self._chosen[Type.RELATION])
        return np.asarray(items(relations["refs"])[items(relations["ref_types"]) == type])


def _distinct(ids: list[Ints]) -> Ints:
    """Sorting is several times quicker than `np.unique`, which hashes."""
    ordered = np.concatenate(ids)
    ordered.sort()
    return ordered[run_starts(ordered)]
