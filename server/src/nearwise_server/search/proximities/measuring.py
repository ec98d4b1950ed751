"""Measures a proximity with a sweep, so that its distances are a search's to the last bit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearwise_server.index.collection import Collection, object_set
from nearwise_server.index.inverted_file import features_with, word_number
from nearwise_server.index.pairing import PairedPart, Pairing
from nearwise_server.index.proximity import encoded, packed_nearest
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.streets import StreetIndex
from nearwise_server.index.visitors import UNMEASURED
from nearwise_server.kernel.structs import Bytes
from nearwise_server.model.query import Combine, Neighborhood, Preference
from nearwise_server.search.matching.readings import matching_word
from nearwise_server.search.planner import ENDLESS
from nearwise_server.search.proximities.kept import Subject
from nearwise_server.search.scratch import (
    OBJECT,
    TOTAL_DISTANCE,
    borrow_scratch,
    new_found,
    return_scratch,
)
from nearwise_server.search.selection import EVERYTHING
from nearwise_server.search.state import SWEEP, State
from nearwise_server.search.sweep import make_fields, score_piece
from nearwise_server.search.walks import let_walk, put_on_ground
from nearwise_server.search.wishes import new_wish

# What a sweep opens of the features' trees is let go after so many objects.
_PIECE = 16_384


class Abandoned(Exception):
    pass


class Measured(NamedTuple):
    codes: Bytes
    # Of no use unless the subject can name them.
    nearest: Bytes


def measure(
    objects: Segment,
    features: Segment,
    subject: Subject,
    streets: StreetIndex | None,
    is_ending: Callable[[], bool],
) -> Measured:
    whole = Part.whole(features)
    paired = PairedPart(number=0, part=whole.features, gaps=UNMEASURED)
    wish = new_wish(
        Preference(subject.word, neighborhood=Neighborhood.NEAREST, many=subject.rank),
        matching_word(subject.word, subject.in_text, Collection("", (whole,))),
        Pairing(feature_count=features.size, part_count=1, parts=[paired]),
    )
    scratch, distances = borrow_scratch(0), np.full(objects.size, np.inf)
    nearest, match_count = np.full(objects.size, -1, np.int32), int(subject.can_name_nearest)
    index = features.inverted_file
    holders = features_with(index, word_number(index, subject.word))
    state = State(
        objects=object_set([Part.whole(objects)]),
        selection=EVERYTHING,
        preference_count=1,
        wish_count=1,
        wishes=[wish.set(first_other=1)],
        match_count=match_count,
        combine=Combine.PRODUCT,
        scratch=scratch,
        found=scratch.found,
        plan=SWEEP,
        remaining=ENDLESS,
    )
    if streets:
        let_walk(wish, [streets.doors(features)], streets)
        put_on_ground(state, streets, [streets.doors(objects)])
        state = make_fields(state, is_ending)[0]
    for start in range(0, objects.size, _PIECE):
        found = new_found(_PIECE, match_count, walks=False).set(capacity=ENDLESS)
        score_piece(state, found, range(start, min(start + _PIECE, objects.size)), is_ending)
        if is_ending():
            raise Abandoned
        reached = found.column(OBJECT, 0, found.count).astype(np.int64)
        distances[reached] = found.column(TOTAL_DISTANCE, 0, found.count)
        if match_count:
            nearest[reached] = holders.searchsorted(found.features[: found.count])
    return_scratch(scratch)
    walked = distances if streets else np.empty(0)
    return Measured(encoded(distances).view(np.uint8), packed_nearest(nearest, walked))
