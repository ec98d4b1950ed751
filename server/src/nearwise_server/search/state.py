"""Everything that one search's kernels read and write."""

import numpy as np

from nearwise_server.index.number_tree import NumberTree
from nearwise_server.index.object_tree import ObjectSet
from nearwise_server.index.pairing import Pairing
from nearwise_server.index.proximity import Proximity
from nearwise_server.kernel.strings import Strings, to_strings
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Struct
from nearwise_server.model.limits import MOST_PREFERENCES, MOST_WORDS
from nearwise_server.model.query import Neighborhood, SortKey
from nearwise_server.search.conditions import Filter
from nearwise_server.search.scratch import Found, Scratch
from nearwise_server.search.selection import Selection
from nearwise_server.search.spreads import Spread
from nearwise_server.spatial.joining import Doors
from nearwise_server.spatial.network import NO_NETWORK, Network

# What `State.plan` can be. The last two make the fields for a sweep.
BY_FEATURES, BY_OBJECTS, SWEEP, SEEDING, SPREADING = range(5)
COUNTS = (
    "features_expanded",
    "nn_expansions",
    "postings_read",
    "objects_scored",
    "junctions_settled",
)
_NO_ID, _NO_CANDIDATES = to_strings([""]), np.empty(0, np.int64)
_NO_PROXIMITIES: list[Proximity] = []
_NO_NUMBERS: list[NumberTree] = []
_NO_PAIRING = Pairing(feature_count=0, part_count=0, parts=[])
_NO_BITS = np.empty(0, np.uint8)
_OWN_MATCHES = np.arange(MOST_PREFERENCES)


class Refinement(Struct):
    """What a preference asks of the attributes of one part's features."""

    where: Filter
    quality: Floats


_NO_REFINEMENTS: list[Refinement] = []


class Keywords(Struct):
    """The known terms of a wish, rarest first, with a keyword for each of a term's alternatives."""

    # By keyword and then by part: see `word_of`.
    words: Ints
    # By keyword: its term's number and weight, and its m in a feature that lacks it in its text.
    terms: Ints
    rarities: Floats
    name_weights: Floats
    # The sum of the lengths of the names before each keyword. Their words go by name, then part.
    name_starts: Ints = np.zeros(MOST_WORDS + 1, np.int64)
    name_words: Ints = np.empty(0, np.int64)
    # θ is the terms' weighed sum over this.
    scale: float


class Cover(Struct):
    """A wish's proximities. Searches share it, so it never changes."""

    # So many for each of the first parts of the objects: one for each tier or, with `many`, one for
    # each of the nearest, second, fourth, eighth ... features of its only tier.
    parts: int = 0
    count: int = 0
    proximities: list[Proximity] = _NO_PROXIMITIES
    # Where those start that the other parts borrow, which are always of straight lines.
    first_borrowed: int = 0
    # Whether the nearest feature that they name is the wish's best: see plans/looking_up.py.
    names_best: bool = False


NO_COVER = Cover()


class Ground(Struct):
    """The streets of a search that walks."""

    network: Network
    # By part of the objects.
    doors: list[Doors]


class Walk(Struct):
    """What a wish needs to be walked to: see plans/on_foot.py."""

    # By part of the features.
    doors: list[Doors]
    # The objects that have set out for it, the last of them, and what that has cost.
    outings: int = 0
    last_object: int = -1
    outing_work: int = 0
    most_outings: int = 0
    most_outing_work: int = 0
    field: Spread
    # How far the field's seeding has got. `next_root` is 0 before it starts.
    next_root: int = 0
    next_slot: int = 0
    next_door: int = 0
    # See plans/walking/neighbours.py: a bit for each object, which holds only if visits are left.
    neighbours: Bytes = _NO_BITS
    visits_left: int = 0
    # In a sweep that looks up every object. Later writes are not of its snapshot.
    needs_no_field: bool = False


_NO_GROUND, _NO_WALK = Ground(network=NO_NETWORK, doors=[]), Walk(doors=[], field=Spread())


class Wish(Struct):
    """A preference, or the hard rule that `required` adds to one.

    A reading makes one that has only its keywords. A copy of that takes from a `Preference` any
    field of the same name.
    """

    away: bool = False
    # A rule gives every match that is not weak a θ of 1, and takes no part in the score.
    is_rule: bool = False
    neighborhood: int = Neighborhood.INFLUENCE
    radius: float = 1.0
    offset: float = 0.0
    weight: float = 1.0
    relevance: int
    match: int
    exclude_same_id: bool = False
    many: int = 1
    quality_scale: float = 1.0
    pairing: Pairing = _NO_PAIRING
    has_filter: bool = False
    has_quality: bool = False
    refinements: list[Refinement] = _NO_REFINEMENTS

    keywords: Keywords
    # How many keywords there are, and how many of the first have a tier that can hold a match.
    word_count: int = 0
    tier_count: int = 0
    # How many terms a match has at least.
    needed_terms: int = 1
    # Live features with the last keyword, and an upper bound on those that match.
    commonest: int = 0
    most_matches: int = 0

    # For Lower (1) or Higher (-1), by part of the objects. Its radius is then the scale, and its
    # offset is the good number times the sign.
    number_sign: float = 0.0
    numbers: list[NumberTree] = _NO_NUMBERS
    walks: bool = False
    walk: Walk = _NO_WALK
    # With `many`: where the others of its match start among a hit's matches.
    first_other: int = 0

    cover: Cover = NO_COVER
    # How many objects it has ruled out by a probe.
    objects_failed: int = 0

    # The slots of the match tree that stand for whole words.
    first_root: int = 0
    root_count: int = 0
    # The slot that won the last probe, which is often near the next one too.
    hint: int = -1
    # For the leaf of objects being split: how many were probed singly, and whether all now are.
    probed: int = 0
    has_leaf: bool = False
    # Where its 16 places start in the scratch's leaf and the tally's ceilings.
    first_lane: int = 0


class State(Struct):
    objects: ObjectSet
    selection: Selection
    # Preferences in the query's order, then rules.
    preference_count: int
    wish_count: int
    wishes: list[Wish]
    # A hit has a match for each preference, and then the others of each. Each has its preference.
    match_count: int
    match_owners: Ints = _OWN_MATCHES
    combine: int
    # Whether any wish does.
    walks: bool = False
    ground: Ground = _NO_GROUND
    uses_gaps: bool = False
    exhaustive: bool = False
    zeros: bool = False
    brief: bool = False
    releases_gil: bool = True
    scratch: Scratch
    found: Found

    # Only hits after this key are sent.
    resumes: bool = False
    after_score: float = 0.0
    after_distance: float = 0.0
    after_id: Strings = _NO_ID
    # The numbers of the objects that the query lists by id, rising. -1 where it lists none.
    candidate_count: int = -1
    candidates: Ints = _NO_CANDIDATES

    plan: int
    started: bool = False
    done: bool = False
    remaining: int
    # No hit has a log score below this: `min_score`, raised to the k-th best once that is known.
    threshold: float = -np.inf
    # How many leaders make a threshold, or 0 to keep none.
    leader_target: int = 0
    # The rank of the last hit wanted, or the most hopefuls that there is room for.
    hopeful_target: int = 1
    # The work that the feature-driven plan may still do before the object-driven one takes over.
    feature_work_left: int = 0
    # The siblings that the object-driven plan is judging: the first, and a bit for each to come.
    split_part: int = 0
    split_level: int = 0
    split_first: int = 0
    split_lanes: int = 0
    next_candidate: int = 0
    # What is left of a sweep's piece: objects by number, or places among the candidates.
    next_swept: int = 0
    end_swept: int = 0
    # If it is not -1, a sweep only counts its hits here.
    total: int = -1

    # Work is counted in units of a few nanoseconds.
    work: int = 0
    work_limit: int = 0
    # Set when a step gave up for want of memory or time. It changed nothing, and is run again.
    stalled: bool = False
    # Why a walk stalled. It does keep what it has done.
    has_paused: bool = False
    needs_labels: bool = False

    # Features known to have a keyword, summed over the preferences.
    known_matches: int = 0
    features_expanded: int = 0
    nn_expansions: int = 0
    postings_read: int = 0
    objects_scored: int = 0
    junctions_settled: int = 0

    def resume_after(self, key: SortKey) -> None:
        self.resumes, self.after_id = True, to_strings([key.id])
        self.after_score, self.after_distance = key.log_score, key.distance
