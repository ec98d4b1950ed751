"""Everything that one search's kernels read and write."""

from nearwise_server.index.object_tree import ObjectSet
from nearwise_server.index.pairing import Pairing
from nearwise_server.kernel.strings import Strings
from nearwise_server.kernel.structs import Bytes, Floats, Ints, Ints32, Struct
from nearwise_server.search.conditions import Filter
from nearwise_server.search.queue import Queue
from nearwise_server.search.selection import Selection


class Refinement(Struct):
    """What a preference asks of the attributes of one part's features."""

    where: Filter
    quality: Floats


class Wish(Struct):
    """A preference, or the hard rule that `required` adds to one."""

    away: bool
    # A rule gives every match that is not weak a θ of 1, and takes no part in the score.
    is_rule: bool
    neighborhood: int
    radius: float
    offset: float
    weight: float
    relevance: int
    match: int
    exclude_same_id: bool
    pairing: Pairing
    has_filter: bool
    has_quality: bool
    refinements: list[Refinement]

    # From `weigh_keywords`: the known keywords, rarest first. θ is their weighed sum over `scale`.
    word_count: int = 0
    words: Ints
    rarities: Floats
    name_weights: Floats
    scale: float = 1.0
    # Live features with the commonest keyword, and an upper bound on those that match.
    commonest: int = 0
    most_matches: int = 0

    # The slots of the match tree that stand for whole words.
    first_root: int = 0
    root_count: int = 0
    # The slot that won the last probe, which is often near the next one too.
    hint: int = -1
    # For the leaf of objects being split: how many were probed singly, and whether all now are.
    probed: int = 0
    has_leaf: bool = False
    first_lane: int = 0


class Scratch(Struct):
    """Memory that grows as a search needs it, and that the next search takes over."""

    bytes: int = 0
    queue: Queue
    # The best k scores so far, negated so that the worst is on top.
    leaders: Queue
    # The match tree: see match_tree.py.
    block_capacity: int
    blocks: Ints32
    ceilings: Floats
    relevances: Floats
    links: Ints32
    # What the object-driven plan knows of each queue entry.
    note_capacity: int
    notes: Floats
    # Bits by object: sent or ruled out, and counted among the leaders.
    object_capacity: int
    settled: Bytes
    counted: Bytes
    # This slice's hits: a queue entry each, and the slot that explains each preference or -1.
    hits: Floats
    explanations: Ints32
    # By wish: the node being split, the child being judged, and the order in which to probe.
    parent_logs: Floats
    logs: Floats
    distances: Floats
    slots: Ints
    order: Ints
    # For leaf_probe.py: a block of boxes each, and by wish and lane the best feature so far.
    object_boxes: Floats
    feature_boxes: Floats
    values: Floats
    ties: Floats
    winners: Ints
    winner_distances: Floats


class State(Struct):
    objects: ObjectSet
    selection: Selection
    # Preferences in the query's order, then rules.
    preference_count: int
    wish_count: int
    wishes: list[Wish]
    combine: int
    uses_gaps: bool
    exhaustive: bool
    scratch: Scratch

    # Only hits after this key are sent.
    resumes: bool = False
    after_score: float = 0.0
    after_distance: float = 0.0
    after_id: Strings
    # -1 where the query lists no ids.
    candidate_count: int = -1
    candidates: Ints

    started: bool = False
    done: bool = False
    remaining: int
    # No hit has a log score below this: `min_score`, raised to the k-th best once that is known.
    threshold: float
    # How many leaders make a threshold, or 0 to keep none.
    leader_target: int
    feature_driven: bool
    # The work that the feature-driven plan may still do before the other takes over.
    patience: int
    # Past this many objects scored, the object-driven plan stops bounding small nodes.
    sweep_after: int

    # Progress through the node that the object-driven plan is splitting.
    split_part: int = 0
    split_level: int = 0
    next_child: int = 0
    end_child: int = 0
    block_count: int = 0
    note_count: int = 0

    # Work is counted in units of a few nanoseconds.
    work: int = 0
    work_limit: int = 0
    # Set when a step gave up for want of memory or time. It changed nothing, and is run again.
    stalled: bool = False
    hit_count: int = 0

    # Features known to have a keyword, summed over the preferences.
    known_matches: int = 0
    features_expanded: int = 0
    nn_expansions: int = 0
    postings_read: int = 0
    objects_scored: int = 0
