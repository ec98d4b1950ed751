"""Proximities stay within their memory, are shared through files, and outlast merges."""

import os

import pytest

from nearwise import Client, Near
from nearwise_server.model.changes import Upsert
from nearwise_server.model.query import Preference, Query
from nearwise_server.model.rows import Kind
from nearwise_server.search.proximities import keeper as keeper_module
from nearwise_server.search.proximities.kept import LEAST_BYTES
from nearwise_server.store import open_store
from tests.engine.running import measured, new_keeper, run, snapshot_of, to_rows
from tests.serving import eventually, server_process, town

WORDS = ["t1", "t2", "t3", "t4"]
FLATS = [{"id": f"flat{n}", "x": n % 40 * 10.0, "y": n // 40 * 10.0} for n in range(1600)]
PLACES = [
    {"id": f"place{n}", "x": n * 37.1 % 400, "y": n * 91.7 % 400, "text": WORDS[n % 4]}
    for n in range(400)
]


def asking(*words):
    return Query([Preference(word) for word in words], k=3)


def is_covered(snapshot, keeper, *words):
    return run(snapshot, asking(*words), keeper=keeper).stats.objects_scored < 30


@pytest.fixture(scope="module")
def snapshot():
    return snapshot_of(FLATS, PLACES, planar=True)


def test_those_in_most_demand_get_the_memory(snapshot):
    keeper = new_keeper(2 * LEAST_BYTES)
    for _ in range(3):
        measured(snapshot, asking("t1", "t2"), keeper)
    measured(snapshot, asking("t3", "t4"), keeper)
    assert is_covered(snapshot, keeper, "t1", "t2")
    assert not is_covered(snapshot, keeper, "t3", "t4")
    for _ in range(8):
        measured(snapshot, asking("t3", "t4"), keeper)
    assert is_covered(snapshot, keeper, "t3", "t4")
    assert keeper.bytes == 2 * LEAST_BYTES


def test_a_kind_that_is_asked_alone_is_ready_to_be_asked_with_others():
    places = [row | {"text": ["cafe", "park"][n % 2]} for n, row in enumerate(PLACES)]
    snapshot, keeper = snapshot_of(FLATS, places, planar=True), new_keeper()
    for word in "cafe", "park":
        run(snapshot, asking(word), keeper=keeper)
    keeper.wait()
    assert is_covered(snapshot, keeper, "cafe", "park")


def test_files_serve_the_same_positions_and_no_others(snapshot, tmp_path, monkeypatch):
    measures, measure = [], keeper_module.measure
    monkeypatch.setattr(
        keeper_module, "measure", lambda *job: measures.append(job) or measure(*job)
    )

    def measures_for(snapshot, most_bytes=1 << 30):
        keeper, query = new_keeper(most_bytes), asking("t1", "t2")
        keeper.folder = tmp_path / "proximities"
        measures.clear()
        assert (
            run(snapshot, query, **measured(snapshot, query, keeper)).hits
            == run(snapshot, query).hits
        )
        assert is_covered(snapshot, keeper, "t1", "t2")
        return len(measures)

    assert measures_for(snapshot) == 2
    assert measures_for(snapshot_of(FLATS, PLACES, planar=True)) == 0
    damaged, _, _, cut = sorted((tmp_path / "proximities").iterdir())
    damaged.write_bytes(b"\x7f" + damaged.read_bytes()[1:])
    os.truncate(cut, 0)
    assert measures_for(snapshot) == 2
    renamed = [PLACES[0] | {"id": "another"}, *PLACES[1:]]
    assert measures_for(snapshot_of(FLATS, renamed, planar=True)) == 1
    moved = [PLACES[0] | {"x": 11.0}, *PLACES[1:]]
    assert measures_for(snapshot_of(FLATS, moved, planar=True), 2 * LEAST_BYTES) in (1, 2)
    assert [path.suffix for path in (tmp_path / "proximities").iterdir()] == ["", ""]


def test_a_folder_that_cannot_be_written_costs_only_the_sharing(snapshot, tmp_path):
    keeper = new_keeper()
    (tmp_path / "file").touch()
    keeper.folder = tmp_path / "file" / "proximities"
    measured(snapshot, asking("t1", "t2"), keeper)
    assert is_covered(snapshot, keeper, "t1", "t2")


def test_they_are_ready_before_a_merge_is_served(snapshot):
    keeper = measured(snapshot, asking("t1", "t2"))["keeper"]
    added = to_rows(Kind.FEATURES, [PLACES[0] | {"id": "new"}], planar=True)
    merged = snapshot.apply(Upsert("features", added), 1).merged()
    keeper.renew(merged)
    assert is_covered(merged, keeper, "t1", "t2")


def test_workers_share_them_and_a_restart_finds_them(tmp_path):
    with open_store(str(tmp_path), create=True) as store:
        for name, rows in town().items():
            store.import_rows(name, rows, replace=False)

    def files_once_covered(*flags):
        def objects_scored():
            with Client(server.address) as client:
                return client.search([Near("coffee"), Near("park")], k=3).stats.objects_scored

        with server_process("--store", tmp_path, *flags) as server:
            eventually(lambda: all(objects_scored() < 10 for _ in range(8)))
            eventually(lambda: len([*tmp_path.glob("*/proximities/*.nearest")]) == 2)
        return {path: path.stat().st_ino for path in tmp_path.glob("*/proximities/*")}

    first = files_once_covered("--workers", 2)
    assert len(first) == 4
    assert files_once_covered() == first
