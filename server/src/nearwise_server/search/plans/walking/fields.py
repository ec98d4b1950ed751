"""A wish's *field* is one walk that spreads from all of its matches at once.

Each junction keeps the few features that could be the best for an object beyond it. A feature of
low θ starts late, so that it seldom gets far only to be overtaken.
"""

import numpy as np

from nearwise_server.index.inverted_file import feature_bounds
from nearwise_server.kernel.compiler import helper, inline
from nearwise_server.kernel.structs import as_int
from nearwise_server.model.query import Neighborhood
from nearwise_server.search.matching.match_tree import (
    LEVEL,
    NO_PARENT,
    PARENT,
    SIZE,
    about,
    children_of,
    feature_of,
    highest_ceiling,
)
from nearwise_server.search.plans.walking.labels import Label, place_of_edge
from nearwise_server.search.plans.walking.neighbours import mark_neighbours
from nearwise_server.search.plans.walking.spreading import (
    add_label,
    must_stop,
    spread_past,
    work_limit_from_now,
)
from nearwise_server.search.scratch import MatchTree
from nearwise_server.search.state import SEEDING, State, Wish
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.joining import first_door


@inline
def needs_field(wish: Wish) -> bool:
    return wish.walks and not wish.walk.needs_no_field


@inline
def is_seeded(wish: Wish) -> bool:
    return wish.walk.next_root > wish.root_count


@helper
def seed(state: State, wish: Wish) -> None:
    """Start the field at each door of each match. After a stall it goes on where it stopped."""
    tree, walk, field = state.scratch.tree, wish.walk, wish.walk.field
    work_limit = work_limit_from_now(state)
    if must_stop(state, field, 0, work_limit):
        return
    if not walk.next_root:
        field.wanted, field.ceiling = wish.many + wish.exclude_same_id, highest_ceiling(tree, wish)
        field.reach = wish.radius if wish.neighborhood == Neighborhood.RANGE else np.inf
        field.handicap = wish.radius if wish.neighborhood == Neighborhood.INFLUENCE else 0.0
        walk.next_root, walk.next_slot = 1, wish.first_root
    while not is_seeded(wish) and not must_stop(state, field, 0, work_limit):
        slot = walk.next_slot
        state.work += 2
        if tree.ceilings[slot] > -np.inf and about(tree, slot, LEVEL):
            children = children_of(state, wish, slot)
            walk.next_slot = slot if children < 0 else children
            continue
        if tree.ceilings[slot] > -np.inf:
            _seed_doors(state, wish, slot, work_limit)
        if not state.stalled:
            walk.next_slot, walk.next_door = _slot_after(tree, slot), 0
            if walk.next_slot < 0:
                walk.next_slot = wish.first_root + FANOUT * walk.next_root
                walk.next_root += 1


@inline
def _seed_doors(state: State, wish: Wish, slot: int, work_limit: int) -> None:
    paired, feature = feature_of(state.scratch.tree, wish, slot)
    walk, doors = wish.walk, wish.walk.doors[paired.number]
    for door in range(first_door(doors, feature) + walk.next_door, first_door(doors, feature + 1)):
        if must_stop(state, walk.field, 1, work_limit):
            return
        place = place_of_edge(state.ground.network, as_int(doors.edges[door]))
        add_label(state, walk.field, Label(doors.connectors[door], slot, place, door))
        walk.next_door += 1
        state.work += 10
    for part in range(state.objects.part_count if walk.visits_left > 0 else 0):
        box = feature_bounds(paired.part.index, feature)
        mark_neighbours(walk, state.objects.parts[part], box)


@inline
def _slot_after(tree: MatchTree, slot: int) -> int:
    """The next that is not under it, or -1 at the end of its root."""
    while about(tree, slot, PARENT) != NO_PARENT:
        if slot % FANOUT + 1 < about(tree, slot, SIZE):
            return slot + 1
        slot = about(tree, slot, PARENT)
    return -1


@inline
def step_fields(state: State) -> None:
    """Seed every field, or else spread each to its end."""
    for which in range(state.wish_count):
        wish = state.wishes[which]
        if needs_field(wish) and not state.stalled:
            if state.plan == SEEDING:
                seed(state, wish)
            else:
                spread_past(state, wish, wish.walk.field, np.inf)
    state.done = not state.stalled
