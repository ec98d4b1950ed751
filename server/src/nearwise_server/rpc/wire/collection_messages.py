"""Describes a snapshot's collections and streets."""

from weakref import WeakKeyDictionary

import numpy as np

from nearwise.v1 import common_pb2, data_pb2
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.model.rows import Box, Kind

_EXTENTS: WeakKeyDictionary[StreetIndex, Box] = WeakKeyDictionary()


def describe(snapshot: Snapshot, words: int) -> data_pb2.ListCollectionsResponse:
    response = data_pb2.ListCollectionsResponse(revision=snapshot.revision)
    for name, collection in snapshot.collections.items():
        extent = collection.extent()
        described = response.collections.add(
            name=name,
            kind=f"KIND_{collection.kind.name}",
            planar=collection.planar,
            size=len(collection),
            extent=common_pb2.Box(**extent._asdict()) if extent else None,
            attributes={
                attribute: data_pb2.AttributeType.Value(f"ATTRIBUTE_TYPE_{attribute_type.name}")
                for attribute, attribute_type in collection.attribute_types.items()
            },
        )
        if collection.kind is Kind.FEATURES:
            for kind_id, features in collection.kind_counts:
                described.kinds.add(id=kind_id, features=features)
            for word, features in collection.common_words(words) if words else ():
                described.words.add(word=word, features=features)
    for name, streets in snapshot.streets.items():
        response.collections.add(
            name=name,
            kind=data_pb2.KIND_STREETS,
            size=len(streets.network.segment_edges),
            extent=common_pb2.Box(**_extent(streets)._asdict()),
        )
    for name, (kind, planar, cause) in snapshot.unindexed.items():
        response.collections.add(
            name=name, kind=f"KIND_{kind.upper()}", planar=planar, failure=cause
        )
    response.collections.sort(key=lambda described: described.name)
    return response


def _extent(streets: StreetIndex) -> Box:
    if streets not in _EXTENTS:
        table = streets.rows().table
        x, y = (np.append(table[f"from_{axis}"], table[f"to_{axis}"]) for axis in ("lon", "lat"))
        _EXTENTS[streets] = Box(*map(float, (x.min(), y.min(), x.max(), y.max())))
    return _EXTENTS[streets]
