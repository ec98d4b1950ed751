"""Writes, imports, merges, restarts, searches and watches through a server, against the oracle."""

import itertools
import shutil
from contextlib import ExitStack

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine
from pytest import approx

from benchmarks import oracle
from nearwise import Away, Client, Near
from nearwise_server.model.query import Preference, Query, Relevance
from nearwise_server.model.rows import Kind
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from nearwise_server.store import open_store
from tests.engine.running import to_rows

WORDS = ["coffee", "wifi", "park"]
RADIUS = 4.0
TIMEOUT = 60

kinds = st.sampled_from(["objects", "features"])
IDS = list("abcde")
ids = st.sampled_from(IDS)
# A coarse planar grid, so that ties are common and distances tie exactly.
coordinates = st.integers(0, 6).map(float)
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
batches = st.lists(
    st.fixed_dictionaries({"id": ids, "x": coordinates, "y": coordinates, "text": phrases}),
    min_size=1,
    max_size=5,
    unique_by=lambda row: row["id"],
)
deletions = st.lists(ids, min_size=1, max_size=4, unique=True)
edit_lists = st.lists(batches | deletions, min_size=2, max_size=4)
# Keywords, their relevance, what to stay away from, and k.
searches = st.tuples(
    phrases,
    st.sampled_from(["coverage", "cosine"]),
    st.none() | st.sampled_from(WORDS),
    st.sampled_from([1, 3, 20]),
)
# Too far away to rank, and enough of them that later writes do not fold the base segment away.
BALLAST = [{"id": f"far{n}", "x": 1e4 + n, "y": 1e4, "text": "filler"} for n in range(300)]


def ask(method, search, **options):
    keywords, relevance, away, k = search
    preferences = [Near(keywords, radius=RADIUS, relevance=relevance)]
    preferences += [Away(away, radius=RADIUS)] if away else []
    return method(preferences, k=k, literal=True, timeout=TIMEOUT, **options)


def explained(hits):
    return [(hit.id, [match and match.feature_id for match in hit.matches]) for hit in hits]


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location = location
        self.store = open_store(location, create=True)
        self.rows = {}
        self.revision = 0
        self.running = ExitStack()
        self.watched = []

    @initialize(objects=batches, features=batches, search=searches)
    def begin(self, objects, features, search):
        self.import_rows("objects", objects)
        self.import_rows("features", features)
        self.watched.append(search)
        self.start()

    def start(self):
        self.server = self.running.enter_context(local_server(settings=Settings(self.location)))
        self.client = self.running.enter_context(Client(self.server.address))
        self.watches = []
        for search in self.watched:
            self.subscribe(search)

    def subscribe(self, search):
        stream = ask(self.client.watch, search, min_revision=self.revision)
        self.running.callback(stream.close)
        self.watches.append([search, stream, next(stream)])

    def teardown(self):
        self.running.close()
        self.store.close()

    def committed(self, revision):
        assert revision == self.revision + 1
        self.revision = revision

    def remember(self, kind, batch):
        if kind == "objects":
            batch = [{key: row[key] for key in ("id", "x", "y")} for row in batch]
        self.rows[kind].update({row["id"]: row for row in batch})
        return batch

    @rule(kind=kinds, edits=edit_lists, lose_index=st.booleans())
    def edit_and_restart(self, kind, edits, lose_index):
        """Rules alone seldom leave a restart several edits of one row to replay."""
        for edit in edits:
            (self.upsert if isinstance(edit[0], dict) else self.delete)(kind, edit)
            self.every_watch_arrives_at_the_true_top()
        self.restart(lose_index)

    @rule(kind=kinds, batch=batches)
    def upsert(self, kind, batch):
        self.committed(self.client.upsert(kind, self.remember(kind, batch)))

    @rule(kind=kinds, doomed=deletions)
    def delete(self, kind, doomed):
        self.committed(self.client.delete(kind, doomed))
        for id_ in doomed:
            self.rows[kind].pop(id_, None)

    @rule(kind=kinds, batch=batches)
    def import_rows(self, kind, batch):
        self.rows[kind] = {}
        rows = to_rows(Kind(kind), self.remember(kind, batch + BALLAST), planar=True)
        self.committed(self.store.import_rows(kind, rows, replace=True))

    @rule()
    def merge(self):
        self.server.live.merge()

    @rule()
    def compact(self):
        self.store.compact(self.revision)

    @rule(lose_index=st.booleans())
    def restart(self, lose_index):
        self.running.close()
        if lose_index:
            shutil.rmtree(self.store.index_folder)
        self.start()

    @rule(search=searches)
    def watch(self, search):
        self.watched.append(search)
        self.subscribe(search)

    @rule(search=searches)
    def search(self, search):
        stream = ask(self.client.search, search, min_revision=self.revision)
        hits = list(stream)
        assert stream.revision == self.revision
        self.assert_true_top(search, hits)

    def assert_true_top(self, search, hits):
        keywords, relevance, away, k = search
        preferences = [Preference(keywords, radius=RADIUS, relevance=Relevance[relevance.upper()])]
        preferences += [Preference(away, away=True, radius=RADIUS)] if away else []
        objects, features = (list(self.rows[kind].values()) for kind in ("objects", "features"))
        ranking = oracle.rank(objects, features, Query(preferences), planar=True)
        # By score, since rounding may swap hits that all but tie.
        scores = {hit.id: 2**hit.log_score for hit in ranking}
        assert [hit.score for hit in hits] == approx([*scores.values()][:k], rel=1e-6, abs=1e-300)
        assert len({hit.id for hit in hits}) == len(hits)
        for hit in hits:
            assert hit.score == approx(scores[hit.id], rel=1e-6, abs=1e-300)

    @invariant()
    def every_watch_arrives_at_the_true_top(self):
        for watch in self.watches:
            search, stream, update = watch
            hits = list(ask(self.client.search, search, min_revision=self.revision))
            self.assert_true_top(search, hits)
            if explained(update.hits) != explained(hits):
                before, update = [hit.id for hit in update.hits], next(stream)
                now = [hit.id for hit in hits]
                assert (update.revision, update.hits) == (self.revision, hits)
                assert set(update.entered) == set(now) - set(before)
                assert set(update.left) == set(before) - set(now)
                watch[2] = update

    @invariant()
    def the_rows_are_those_written(self):
        for kind, rows in self.rows.items():
            served = self.client.get(kind, IDS, min_revision=self.revision)
            expected = [rows[id_] for id_ in IDS if id_ in rows]
            assert [{key: row[key] for key in rows[row["id"]]} for row in served] == expected


def test_any_history_agrees_with_the_oracle(location, request):
    if location.startswith("postgresql://"):
        new_location = request.getfixturevalue("postgres").new_schema
    else:
        new_location = (f"{location}{number}" for number in itertools.count()).__next__
    run_machine(
        lambda: Machine(new_location()),
        settings=settings(
            max_examples=15,
            stateful_step_count=15,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
