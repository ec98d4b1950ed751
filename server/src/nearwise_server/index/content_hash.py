"""The revision of data that never changes."""

from collections.abc import Mapping

from xxhash import xxh3_64

from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.rows import Rows
from nearwise_server.model.streets import Streets

_BATCH_ROWS = 1 << 16


def content_hash(collections: Mapping[str, Rows | Streets], kinds: KindTable, seed: int = 0) -> int:
    """As a revision, it lets a resume token outlive a restart on the same files and no others."""
    digest = xxh3_64(kinds.additions.encode(), seed=seed)
    for name, rows in sorted(collections.items()):
        digest.update(repr((name, rows.kind, rows.planar, rows.table.schema.names)).encode())
        if isinstance(rows, Rows):
            # Rare attributes are not among the table's columns.
            digest.update("\0".join(rows.rare_attributes).encode())
        for start in range(0, len(rows), _BATCH_ROWS):
            for batch in rows.table.slice(start, _BATCH_ROWS).combine_chunks().to_batches():
                digest.update(batch.serialize())
    # 48 bits stay whole in a double, and so in JSON and Prometheus.
    return digest.intdigest() >> 16
