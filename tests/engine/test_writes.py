"""Snapshots stay exact as rows come and go, and after a trip through the index files."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree

from nearwise_server.index import collection, files
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.changes import Delete, Drop, Replace, Upsert
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Box, Kind
from tests.engine.running import FEATURE_DRIVEN, OBJECT_DRIVEN, SWEPT, run, snapshot_of, to_rows
from tests.engine.worlds import ATTRIBUTES, Generator


@pytest.mark.parametrize("seed", range(16))
def test_written_snapshots_answer_as_rebuilt_ones_do(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(collection, "_LEAST_SIZE", 2)
    generator = Generator(seed)
    rng, world = generator.rng, generator.world(*[(1, 900), (400, 2000), (60, 40)][seed % 3])
    held = {kind: {row["id"]: row for row in rows} for kind, rows in zip(Kind, world, strict=False)}
    snapshot, past = snapshot_of(*world, ATTRIBUTES), []
    for revision in range(1, 16):
        kind = rng.choice(list(Kind))
        make = generator.row if kind == Kind.OBJECTS else generator.feature
        count = rng.choice([0, 1, 1, 3, 30])
        rows = {
            row["id"]: row for row in map(make, rng.sample(range(2 * len(held[kind]) + 30), count))
        }
        if rng.random() < 0.3:
            change = Delete(kind, list(rows))
            held[kind] = {id_: row for id_, row in held[kind].items() if id_ not in rows}
        else:
            change = Upsert(kind, to_rows(kind, list(rows.values()), world.planar, ATTRIBUTES))
            held[kind] |= rows
        snapshot = snapshot.apply(change, revision)
        if revision == 8:
            files.save(snapshot.merged(), tmp_path / "index")
            snapshot = files.load(tmp_path / "index")
        rebuilt = snapshot_of(
            *(list(held[kind].values()) for kind in Kind), world.planar, ATTRIBUTES
        )
        for query in (
            Query([generator.simple_preference()], k=None),
            replace(generator.query(), k=9),
        ):
            past.append((snapshot, query, run(rebuilt, query).hits))
        for name in Kind:
            assert snapshot.collection(name).extent() == rebuilt.collection(name).extent()
        features = snapshot.collection("features")
        assert features.common_words(5) == rebuilt.collection("features").common_words(5)
    # Checked last, since later writes lower the gaps that earlier snapshots share.
    for old, query, hits in past:
        assert run(old, query).hits == hits
        # Forced, the feature-driven plan would walk every pair to finish a whole ranking.
        assert run(old, replace(query, k=query.k or 40), budget=FEATURE_DRIVEN).hits == hits[:40]
        assert run(old, query, budget=OBJECT_DRIVEN).hits == hits
        assert run(old, query, budget=SWEPT).hits == hits


def row(id_, x=0.0, **attributes):
    return {"id": id_, "x": x, "y": 0.0, "text": "cafe", "attributes": attributes}


def test_get_gives_the_newest_rows_in_the_order_asked():
    snapshot = snapshot_of([row(str(n)) for n in range(300)], [])
    snapshot = snapshot.apply(Upsert("objects", to_rows(Kind.OBJECTS, [row("7", 5.0)])), 1)
    objects = snapshot.apply(Delete("objects", ["8", "none"]), 2).collection("objects")
    found = objects.get(["9", "8", "7", "none", "1"]).table
    assert found.select(["id", "x"]).to_pydict() == {"id": ["9", "7", "1"], "x": [0, 5, 0]}
    assert (len(objects), objects.recent_rows, objects.extent()) == (299, 2, Box(0, 0, 5, 0))


def test_a_small_write_does_not_index_a_long_text_again():
    long = row("long") | {"text": "cafe " * 200_000}
    snapshot = snapshot_of([], [long])
    (before,) = snapshot.collection("features").parts
    snapshot = snapshot.apply(Upsert("features", to_rows(Kind.FEATURES, [row("short")])), 1)
    assert snapshot.collection("features").parts[0].segment is before.segment


def test_replaced_objects_get_new_gaps():
    features = [row("west", -10.0), row("east", 10.0)]
    snapshot = snapshot_of([row("old", -10.0)], features)
    objects = to_rows(Kind.OBJECTS, [row("a", -10.001), row("b", 10.0)])
    snapshot = snapshot.apply(Replace("objects", objects), 1)
    assert [hit.id for hit in run(snapshot, Query([Preference("cafe")])).hits] == ["b", "a"]
    assert not snapshot.apply(Drop("objects"), 2).gaps


def test_gaps_that_two_threads_lower_are_tight_and_safe():
    rng = np.random.default_rng(1)
    places, old, new = (rng.uniform(0, 1000, (size, 2)) for size in (9000, 1100, 1100))

    def rows(prefix, points):
        return [row(f"{prefix}{n}", x) | {"y": y} for n, (x, y) in enumerate(points.tolist())]

    snapshot = snapshot_of(rows("old", old), rows("", places), planar=True)
    snapshot = snapshot.apply(Upsert("objects", to_rows(Kind.OBJECTS, rows("new", new), True)), 1)
    (((segment, _), gaps),) = snapshot.gaps.items()
    nearest = cKDTree([*old, *new]).query(segment.index.positions.reshape(-1, 3)[:, :2])[0]
    assert (gaps.of_features <= nearest).all()
    assert gaps.of_features == pytest.approx(nearest, rel=1e-6)


def test_a_write_must_fit_its_collection():
    snapshot = snapshot_of([row("a", price=1.0)], [], attribute_types={"price": float})
    for rows, message in (
        (to_rows(Kind.OBJECTS, [row("b", price="low")], False, {"price": str}), "must be number"),
        (to_rows(Kind.OBJECTS, [row("b")], planar=True), "lat and lon"),
    ):
        with pytest.raises(UserError, match=message):
            snapshot.check(Upsert("objects", rows))


@pytest.mark.parametrize("name", ["index.bin", "index.json", "checksum"])
def test_damaged_or_missing_files_are_refused(name, tmp_path):
    files.save(snapshot_of([row("a")], []), tmp_path / "index")
    path = tmp_path / "index" / name
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(files.UnusableIndex, match="damaged"):
        files.load(tmp_path / "index")
    path.unlink()
    with pytest.raises(files.UnusableIndex, match="cannot be read"):
        files.load(tmp_path / "index")


def test_an_empty_snapshot_is_saved(tmp_path):
    files.save(Snapshot(7), tmp_path / "index")
    assert files.load(tmp_path / "index").revision == 7
