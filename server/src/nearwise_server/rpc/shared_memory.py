"""The memory that workers share with each other and with their supervisor."""

from ctypes import Array, c_double, c_uint64
from multiprocessing.sharedctypes import RawArray
from typing import NamedTuple

from nearwise_server.telemetry.metrics import new_cells


class Shared(NamedTuple):
    """One worker's share. Each cell has a single writer, so there are no locks to die holding."""

    worker: int
    cells: Array[c_double]
    # For each worker, the revision of the last write that it acknowledged.
    acknowledged: Array[c_uint64]


def share_between(workers: int) -> list[Shared]:
    acknowledged = RawArray(c_uint64, workers)
    return [Shared(worker, new_cells(), acknowledged) for worker in range(workers)]
