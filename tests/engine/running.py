"""Builds snapshots from the oracle's rows, runs searches, and compares the two."""

from collections import namedtuple
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa
from pytest import approx

from nearwise.columns import Columns
from nearwise.hits import hits_of
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.query import Algorithm, Neighborhood
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.search.planner import Budget
from nearwise_server.search.proximities.keeper import Keeper
from nearwise_server.search.search import Search
from tests.engine.worlds import ATTRIBUTES, Generator

Result = namedtuple("Result", "hits keys stats")
TYPES = {float: pa.float64(), str: pa.large_string(), bool: pa.bool_(), list: pa.list_(pa.string())}
OBJECT_DRIVEN, MIXED, FEATURE_DRIVEN = Budget(0), Budget(1500), Budget(10**15)
SWEPT = Budget(0, 0)
# What a search can be given as its keeper.
NO_PROXIMITIES, MEASURED = Keeper(0, least_objects=10**9), object()


def new_keeper(most_bytes=1 << 30):
    """It serves any tree that has cells."""
    return Keeper(most_bytes, least_objects=17)


def measured(snapshot, query, keeper=None):
    """Options for a search that has all the proximities that it can use."""
    options = {"budget": OBJECT_DRIVEN, "keeper": keeper or new_keeper()}
    Search(snapshot, query, **options).close()
    options["keeper"].wait()
    return options


def to_rows(kind, rows, planar=False, attribute_types=None):
    columns = "id", "name", "other_names", "x", "y", "text"
    core = {name: [row.get(name) for row in rows] for name in columns}
    core["shape"] = [row["shape"].wkb if row.get("shape") else None for row in rows]
    attributes = {
        name: pa.array([row.get("attributes", {}).get(name) for row in rows], TYPES[held])
        for name, held in (attribute_types or {}).items()
    }
    return Rows.from_columns(kind, planar, core, attributes)


def snapshot_of(objects, features, planar=False, attribute_types=None):
    return Snapshot.build(
        {
            "objects": to_rows(Kind.OBJECTS, objects, planar, attribute_types),
            "features": to_rows(Kind.FEATURES, features, planar, attribute_types),
        }
    )


def runs(snapshot, query, keeper=NO_PROXIMITIES, **options):
    """The search, and its hits as the engine returns them."""
    if keeper is MEASURED:
        keeper = measured(snapshot, query)["keeper"]
    search, found = Search(snapshot, query, keeper=keeper, **options), []
    while not search.done:
        if search.waiting:
            search.waiting.result()
        found.append(search.advance())
    search.close()
    return search, list(filter(None, found))


def run(snapshot, query, **options):
    search, found = runs(snapshot, query, **options)
    hits = hits_of(*(Columns(**run.heading(), data=run.data) for run in found))
    keys = [run.sort_key(hit) for run in found for hit in range(len(run))]
    if query.total and query.k is None and not options.get("after"):
        assert search.total == len(hits)
    return Result(hits, keys, search.stats())


def every_way(query):
    for budget in (OBJECT_DRIVEN, MIXED, FEATURE_DRIVEN, SWEPT, Budget(1500, 1), None):
        yield query, {"budget": budget}
    for budget in (OBJECT_DRIVEN, SWEPT):
        yield query, {"budget": budget, "keeper": MEASURED}
    yield replace(query, algorithm=Algorithm.IFA), {}
    first, *others = query.preferences
    is_plain = not (others or first.away or first.is_number or first.many > 1)
    if is_plain and first.neighborhood == Neighborhood.INFLUENCE:
        yield replace(query, algorithm=Algorithm.PUBLISHED), {}


def generated(seed, *sizes):
    generator = Generator(seed)
    world = generator.world(*sizes)
    return generator, world, snapshot_of(*world, ATTRIBUTES)


def value_of(message):
    kind = message.WhichOneof("kind")
    return list(message.list.values) if kind == "list" else getattr(message, kind)


def order(key):
    return -key.log_score, key.distance, key.id.encode()


def assert_ordered(keys):
    assert all(order(a) < order(b) for a, b in pairwise(keys))


def assert_agrees(result, ranking):
    """A whole ranking against the oracle's, whose rounding may swap hits that all but tie."""
    expected = {hit.id: hit for hit in ranking}
    assert sorted(hit.id for hit in result.hits) == sorted(expected)
    assert_ordered(result.keys)
    for rank, (hit, key) in enumerate(zip(result.hits, result.keys, strict=True), 1):
        truth = expected[hit.id]
        assert (hit.rank, hit.id) == (rank, key.id)
        assert key.log_score == approx(truth.log_score, rel=1e-9, abs=1e-6)
        assert hit.score == approx(2**key.log_score, rel=1e-12, abs=0)
        assert key.distance == approx(truth.distance, rel=1e-9, abs=1e-6)
        for match, explanation in zip(hit.matches, truth.matches, strict=True):
            assert_explains(match, explanation)


def assert_explains(match, explanation):
    if explanation is None:
        assert match is None
        return
    assert match.feature_id == explanation.feature_id
    assert match.distance == approx(explanation.distance, rel=1e-9, abs=1e-6)
    assert match.relevance == approx(explanation.relevance, rel=1e-9)
    assert match.score == approx(2**explanation.log_s, rel=1e-6, abs=1e-300)
    for other, expected in zip(match.others, explanation.others, strict=True):
        assert_explains(other, expected)
