"""Ranks more objects than one machine holds. Needs the `dask` extra."""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise import _checks as check
from nearwise import tables
from nearwise.query import Preferences
from nearwise_server.engine.engine import Engine
from nearwise_server.engine.inputs import Input
from nearwise_server.engine.saving import MANIFEST
from nearwise_server.ingest.column_names import named

# `frame.sort_values(**RANKING)` puts hits in the order of the ranking.
RANKING = {"by": ["log_score", "total_distance", "id"], "ascending": [False, True, True]}
_ROW = "nearwise row"


def search(
    objects: Any, index: str | PathLike[str], preferences: Preferences, **options: Any
) -> Any:
    """A lazy frame of the hits among a Dask frame of objects, each with its row's other columns.

    `index` is a folder from `Engine.save`, at the same path on every worker, and `options` are
    those of `search`. Without `k` the frame has every hit, in no order across partitions. With it,
    the frame is the top k, ranked. `objects` may be an `Input`, to say how to read it.
    """
    given = objects if isinstance(objects, Input) else Input(objects)
    frame, reading = given.source, given.options
    if not (reading.get("id_column") or named("id", [*map(str, [frame.index.name, *frame])])):
        allowed = "a frame with an id column, since its partitions cannot be numbered as one"
        raise check.invalid("objects", list(frame.columns), allowed)
    if "resume_token" in options:
        raise check.invalid("resume_token", options["resume_token"], "left out on Dask")
    k = options.setdefault("k", None)
    job = _Job(Path(index).resolve(), preferences, reading, options)
    # Trying it on no rows also finds a mistake now, and not on a worker.
    hits = frame.map_partitions(job, meta=job(frame._meta), clear_divisions=True)
    return hits if k is None else hits.repartition(npartitions=1).map_partitions(_top, k)


class _Job:
    """An object, so that Dask does not look inside the arguments for tasks of its own."""

    def __init__(
        self,
        index: Path,
        preferences: Preferences,
        reading: dict[str, Any],
        options: dict[str, Any],
    ):
        self._index, self._preferences, self._reading = index, preferences, reading
        self._options = dict(options)
        self._carried = self._options.pop("attributes", None)

    def __call__(self, partition: Any) -> Any:
        # Arrow keeps what earlier partitions freed, and Dask counts that against the worker.
        pa.default_memory_pool().release_unused()
        manifest = self._index / MANIFEST
        engine = _opened(self._index, manifest.exists() and manifest.stat().st_mtime_ns)
        numbered = Input(partition.assign(**{_ROW: np.arange(len(partition))}), **self._reading)
        stream = engine.search(
            self._preferences, objects=numbered, attributes=[_ROW], **self._options
        )
        hits = tables.to_pandas(tables.to_arrow(stream.runs(), sort_keys=True)).drop(columns="rank")
        # Taken from the partition, so that their types are the same in every one.
        carried = partition.columns if self._carried is None else self._carried
        others = partition[[name for name in carried if name not in hits]]
        return hits.join(others.iloc[hits.pop(_ROW).astype(int)].reset_index(drop=True))


@lru_cache(maxsize=1)
def _opened(index: Path, saved_at: int) -> Engine:
    """Opening checks the whole index, so a worker does it once."""
    return Engine.open(index)


def _top(hits: Any, k: int) -> Any:
    top = hits.sort_values(**RANKING).head(k).reset_index(drop=True)
    top.insert(0, "rank", np.arange(1, len(top) + 1))
    return top
