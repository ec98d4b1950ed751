"""Objects that are ranked once and not kept."""

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.content_hash import content_hash
from nearwise_server.index.gaps import Gaps
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.rows import Kind, Rows

# No collection that users name can have it.
_NAME = "the objects"
_NOTHING = np.empty(0, np.float32)
# Measuring gaps would read every feature, so a search must do without them.
UNMEASURED = Gaps(of_features=_NOTHING, least=_NOTHING, greatest=_NOTHING)


def with_visitors(snapshot: Snapshot, rows: Rows) -> Snapshot:
    """The snapshot's features, with these objects in place of its own. No feature is read."""
    features = {n: one for n, one in snapshot.collections.items() if one.kind is Kind.FEATURES}
    gaps = {
        (part.segment, _NAME): UNMEASURED
        for collection in features.values()
        for part in collection.parts
    }
    collections = features | {
        _NAME: Collection(_NAME, (Part.whole(Segment.build(rows, snapshot.kinds, hastily=True)),))
    }
    revision = content_hash({_NAME: rows}, snapshot.kinds, snapshot.revision)
    return Snapshot(
        revision,
        collections,
        gaps,
        kinds=snapshot.kinds,
        has_visitors=True,
        streets=snapshot.streets,
    )
