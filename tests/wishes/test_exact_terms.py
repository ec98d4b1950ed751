"""Streams against brute force, for the reading that they report."""

from dataclasses import replace

import pytest

from benchmarks import oracle
from nearwise_server.index import collection, files
from nearwise_server.kernel.strings import string_at
from nearwise_server.kinds.vocabulary import KIND_MARK
from nearwise_server.model.changes import Delete, Upsert
from nearwise_server.model.query import Algorithm
from nearwise_server.model.rows import Kind
from nearwise_server.search.search import Search
from tests.engine.running import assert_agrees, every_way, run, snapshot_of, to_rows
from tests.engine.worlds import ATTRIBUTES, WishGenerator


def with_kinds(features, planar):
    """The kinds that a fresh index gives each feature."""
    segment = snapshot_of([], features, planar, ATTRIBUTES).collection("features").parts[0].segment
    index, kinds = segment.inverted_file, {}
    starts, words = index.feature_words.starts, index.feature_words.words
    for row, id_ in enumerate(segment.array("id").to_pylist()):
        tokens = [
            string_at(index.vocabulary, word) for word in words[starts[row] : starts[row + 1]]
        ]
        kinds[id_] = {token[1:] for token in tokens if token.startswith(KIND_MARK)}
    return [feature | {"kinds": kinds[feature["id"]]} for feature in features]


def for_the_oracle(term):
    def sort(one):
        if not one.keywords:
            return "unknown"
        return "word" if one.keywords[0].is_word else "name" if one.keywords[0].is_name else "kind"

    return tuple((sort(each), each.meaning) for each in term.alternatives or (term,))


def assert_exact(snapshot, objects, features, planar, query):
    search = Search(snapshot, query)
    search.close()
    for term in (term for reading in search.readings for term in reading.terms):
        assert term.places == sum(map(bool, oracle.strengths(features, for_the_oracle(term))))
    readings = [list(map(for_the_oracle, reading.terms)) for reading in search.readings]
    expected = run(snapshot, query)
    assert_agrees(expected, oracle.rank(objects, features, query, planar, readings))
    return expected


@pytest.mark.parametrize("seed", range(60))
def test_exact_with_kinds_names_and_alternatives(seed):
    generator = WishGenerator(seed)
    objects, features, planar = generator.world(generator.rng.choice([1, 17, 40]))
    snapshot = snapshot_of(objects, features, planar, ATTRIBUTES)
    features = with_kinds(features, planar)
    for query in (generator.query() for _ in range(4)):
        expected = assert_exact(snapshot, objects, features, planar, query)
        for variant, options in every_way(query):
            assert run(snapshot, variant, **options)[:2] == expected[:2]


@pytest.mark.parametrize("seed", range(100, 112))
def test_bounds_on_terms_lose_no_hit(seed):
    generator = WishGenerator(seed)
    snapshot = snapshot_of(*generator.world(200, [700, 4200][seed % 2]), ATTRIBUTES)
    for query in (replace(generator.query(), k=7) for _ in range(8)):
        whole = run(snapshot, replace(query, k=None, algorithm=Algorithm.IFA))
        for variant, options in every_way(query):
            assert run(snapshot, variant, **options).hits == whole.hits[:7]


@pytest.mark.parametrize("seed", range(200, 208))
def test_terms_stay_exact_under_writes(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(collection, "_LEAST_SIZE", 2)
    generator = WishGenerator(seed)
    rng, (objects, features, planar) = generator.rng, generator.world(12, [30, 300][seed % 2])
    held = {row["id"]: row for row in features}
    snapshot = snapshot_of(objects, features, planar, ATTRIBUTES)
    # The same at every revision, so that a reading kept too long would show.
    standing = generator.query()
    for revision in range(1, 9):
        numbers = rng.sample(range(2 * len(features)), rng.choice([1, 3, 25]))
        rows = {row["id"]: row for row in map(generator.feature, numbers)}
        if rng.random() < 0.4:
            change = Delete("features", list(rows))
            held = {id_: row for id_, row in held.items() if id_ not in rows}
        else:
            written = to_rows(Kind.FEATURES, list(rows.values()), planar, ATTRIBUTES)
            change, held = Upsert("features", written), held | rows
        snapshot = snapshot.apply(change, revision)
        if revision == 4:
            files.save(snapshot.merged(), tmp_path / "index")
            snapshot = files.load(tmp_path / "index")
        live = with_kinds(list(held.values()), planar)
        for query in (standing, generator.query()):
            assert_exact(snapshot, objects, live, planar, query)
