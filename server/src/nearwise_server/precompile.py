"""Compiles the kernels, or loads them from the cache, by using each once.

`python -m nearwise_server.precompile` does so ahead of time, for instance in an image.
"""

import numpy as np
import pyarrow as pa

from nearwise_server.index.anchoring import find_anchors
from nearwise_server.index.inverted_file import word_number
from nearwise_server.index.proximity import encoded, loosen, view_proximity
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.model.changes import Upsert
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Box, Kind, Rows
from nearwise_server.model.streets import STREETS_SCHEMA, Streets
from nearwise_server.rpc.wire.hit_encoding import as_messages
from nearwise_server.search.search import Search


def warm_up() -> None:
    """All that a server of plain files needs, unless it has streets."""
    snapshot = _tiny_snapshot()
    _search(snapshot, Query([Preference('word "name"')], bbox=Box(-1, -1, 1, 1)))
    word_number(snapshot.collection(Kind.FEATURES).parts[0].segment.inverted_file, "word")


def warm_up_walks() -> None:
    segment = [[1], [2], [0.0], [0.0], [0.01], [0.0], [True]]
    streets = StreetIndex.build("streets", Streets(pa.table(segment, schema=STREETS_SCHEMA)))
    query = Query([Preference("word")], walk=True, routes=True)
    _search(_tiny_snapshot().with_streets(streets), query)


def warm_up_writes() -> None:
    snapshot = _tiny_snapshot()
    objects, features = (snapshot.collection(kind) for kind in (Kind.OBJECTS, Kind.FEATURES))
    snapshot.apply(Upsert(objects.name, objects.rows()), 1)
    tree, index = objects.parts[0].segment.object_tree, features.parts[0].segment.inverted_file
    find_anchors(tree, objects.objects)
    loosen(view_proximity(encoded(np.zeros(1)), 1), tree, index, np.zeros(1, np.int32), False, 1)


def _search(snapshot: Snapshot, query: Query) -> None:
    search = Search(snapshot, query)
    while not search.done:
        if hits := search.advance():
            list(as_messages(hits))
    search.close()


def _tiny_snapshot() -> Snapshot:
    core = {"id": pa.array(["a"]), "x": [0.0], "y": [0.0], "text": ["word"], "name": ["name"]}
    return Snapshot.build({kind.value: Rows.from_columns(kind, False, core) for kind in Kind})


def _compile_the_reader_of_extracts() -> None:
    from nearwise_server.ingest.osm.protobuf import Messages, pair_lists

    pair_lists(Messages.of(b"").repeated(1).values, 0)


if __name__ == "__main__":
    warm_up()
    warm_up_walks()
    warm_up_writes()
    _compile_the_reader_of_extracts()
