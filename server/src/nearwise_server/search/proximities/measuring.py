"""Measures a proximity with a sweep, so that its distances are a search's to the last bit."""

from collections.abc import Callable

import numpy as np

from nearwise_server.index.collection import Collection, object_set
from nearwise_server.index.pairing import PairedPart, Pairing
from nearwise_server.index.proximity import encoded
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.streets import StreetIndex
from nearwise_server.index.visitors import UNMEASURED
from nearwise_server.kernel.structs import Shorts
from nearwise_server.model.query import Combine, Neighborhood, Preference
from nearwise_server.search.matching.readings import matching_word
from nearwise_server.search.planner import ENDLESS
from nearwise_server.search.proximities.kept import Subject
from nearwise_server.search.scratch import borrow_scratch, new_found, return_scratch
from nearwise_server.search.selection import EVERYTHING
from nearwise_server.search.state import SWEEP, State
from nearwise_server.search.sweep import make_fields, score_piece
from nearwise_server.search.walks import let_walk, put_on_ground
from nearwise_server.search.wishes import new_wish

# What a sweep opens of the features' trees is let go after so many objects.
_PIECE = 16_384


class Abandoned(Exception):
    pass


def measure(
    objects: Segment,
    features: Segment,
    subject: Subject,
    streets: StreetIndex | None,
    is_ending: Callable[[], bool],
) -> Shorts:
    whole = Part.whole(features)
    paired = PairedPart(number=0, part=whole.features, gaps=UNMEASURED)
    wish = new_wish(
        Preference(subject.word, neighborhood=Neighborhood.NEAREST, many=subject.rank),
        matching_word(subject.word, subject.in_text, Collection("", (whole,))),
        Pairing(feature_count=features.size, part_count=1, parts=[paired]),
    )
    scratch, distances = borrow_scratch(0), np.full(objects.size, np.inf)
    state = State(
        objects=object_set([Part.whole(objects)]),
        selection=EVERYTHING,
        preference_count=1,
        wish_count=1,
        wishes=[wish.set(first_other=1)],
        match_count=0,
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
        found = new_found(_PIECE, 0, walks=False).set(capacity=ENDLESS)
        score_piece(state, found, range(start, min(start + _PIECE, objects.size)), is_ending)
        if is_ending():
            raise Abandoned
        distances[found.objects[: found.count]] = found.total_distances[: found.count]
    return_scratch(scratch)
    return encoded(distances)
