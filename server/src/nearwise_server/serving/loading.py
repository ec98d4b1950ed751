"""The slow steps before serving: the kernels, and the index of plain files."""

from collections.abc import Callable, Mapping

from xxhash import xxh3_64

from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.rows import Rows
from nearwise_server.precompile import warm_up

Load = Callable[[], Mapping[str, Rows]]
Progress = Callable[[str], None]

_HASH_BATCH_ROWS = 1 << 16


def load_kernels(progress: Progress) -> None:
    progress("loading the search kernels (the first run compiles them, which takes a minute)")
    warm_up()


def index_files(load: Load, progress: Progress) -> Snapshot:
    # Files first, so that a mistake in one does not wait for the compiler.
    collections = load()
    load_kernels(progress)
    return Snapshot.build(
        collections, _content_hash(collections), read_only=True, progress=progress
    )


def _content_hash(collections: Mapping[str, Rows]) -> int:
    """As a revision, it lets a resume token outlive a restart on the same files and no others."""
    digest = xxh3_64()
    for name, rows in sorted(collections.items()):
        digest.update(repr((name, rows.kind, rows.planar, rows.table.schema.names)).encode())
        for start in range(0, len(rows), _HASH_BATCH_ROWS):
            for batch in rows.table.slice(start, _HASH_BATCH_ROWS).combine_chunks().to_batches():
                digest.update(batch.serialize())
    # 48 bits stay whole in a double, and so in JSON and Prometheus.
    return digest.intdigest() >> 16
