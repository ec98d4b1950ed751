"""Three wishes on foot through gRPC, beside SciPy, pandana and Nearwise's own complete fields."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, product
from pathlib import Path

import grpc
import numpy as np
import psutil
import pyarrow as pa

from benchmarks.harness import empty_cache, health_check, print_table, running_server, timed
from benchmarks.speed.subject import measure
from benchmarks.walking.cities import City, city, features_in
from benchmarks.walking.peer_scipy import SciPyPeer
from benchmarks.walking.reference import Network
from nearwise import Client, Near
from nearwise._requests.search import search_request
from nearwise_server import Engine
from nearwise_server.index.inverted_file import features_with, word_number
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.ingest.osm.streets import read_streets
from nearwise_server.kinds.vocabulary import kind_token
from nearwise_server.precompile import warm_up
from nearwise_server.rpc.wire.query_messages import query_of
from nearwise_server.search.planner import Budget
from nearwise_server.search.proximities.keeper import Keeper
from nearwise_server.search.results.hits import SCORE
from nearwise_server.search.search import Search

COMMON = (
    *("supermarket", "pharmacy", "school", "cafe", "bakery", "bus stop"),
    *("playground", "restaurant", "park", "bank", "kindergarten", "hairdresser"),
)
RARE = "museum", "cinema", "hospital", "library", "theatre", "train station"
# The peers and the fields take a second a query, and much the same for each.
_SLOW_QUERIES, _FIRST_USES, _WHOLE_RANKINGS = 5, 8, 11
# Like the peers, it gives ids, scores and distances.
_SERVED = "gRPC, brief"
_COMPLETE_FIELDS = Budget(0, 0, local_junctions=0)
_NO_PROXIMITIES = Keeper(0, least_objects=sys.maxsize)

Wishes = Sequence[Near]


def compare_speed(extract: Path, side: int, queries: int, seed: int, pandana: bool) -> None:
    warm_up()
    with _Comparison(city(extract, side), queries, seed) as comparison:
        comparison.top_tens()
        comparison.whole_ranking(pandana)


def _loaded(place: City) -> Snapshot:
    snapshot = Snapshot.build(place.rows())
    # The first round also loads the kernels.
    for _ in range(2):
        seconds, streets = timed(lambda: StreetIndex.build("streets", read_streets(place.streets)))
    joining_seconds, snapshot = timed(snapshot.with_streets, streets)
    figures = {
        **{name: len(collection) for name, collection in snapshot.collections.items()},
        "street nodes": streets.node_count,
        "junctions": streets.junction_count,
        "loading streets, s": seconds,
        "joining rows, s": joining_seconds,
        "bytes a node": streets.bytes / streets.node_count,
    }
    print_table(place.name, [*figures], [[*figures.values()]])
    return snapshot


def _check(ours: Sequence[float], theirs: Sequence[float]) -> None:
    """Half a metre in all, at the least radius, moves a score by about a thousandth."""
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


class _Comparison(ExitStack):
    def __init__(self, place: City, queries: int, seed: int):
        super().__init__()
        self._name, self._queries, self._rng = place.name, queries, np.random.default_rng(seed)
        self._snapshot = _loaded(place)
        self._engine = Engine.of(self._snapshot)
        self._objects = self._snapshot.collections["objects"].parts[0].segment.rows.table
        self._kinds = {kind: rows for kind in (*COMMON, *RARE) if (rows := self._places(kind))}
        self._network = Network(place.segments())
        self._scipy = SciPyPeer(self._network, self._objects, self._kinds)
        self._flags, self._cache = place.serve_flags, self.enter_context(empty_cache())
        self._serving = self.enter_context(ExitStack())

    def _start_anew(self) -> None:
        """A server that has met no kind."""
        self._serving.close()
        for folder in Path(self._cache["NEARWISE_CACHE_DIR"]).glob("proximities*"):
            shutil.rmtree(folder)
        enter = self._serving.enter_context
        self._server = enter(running_server(*self._flags, cache=self._cache))
        self._client = enter(Client(self._server.address))
        self._health = health_check(enter(grpc.insecure_channel(self._server.address)))
        # Opens the connection.
        self._served([self._workplace()])

    def _places(self, kind: str) -> list[dict]:
        """Peers are given them ready sorted out."""
        segment = self._snapshot.collections["features"].parts[0].segment
        ((term,),) = self._engine.search(kind, k=None, ids=[]).readings
        if not term.places:
            return []
        index = segment.inverted_file
        holders = features_with(index, word_number(index, kind_token(term.meaning)))
        return features_in(segment.rows.take(holders))

    def _near(self, keywords: str = "", **options: object) -> Near:
        return Near(keywords, radius=self._rng.uniform(300, 800), **options)

    def _draw(self, among: Sequence[str], count: int = 3, **options: object) -> list[Near]:
        kinds = self._rng.permutation([kind for kind in among if kind in self._kinds])
        return [self._near(kind, **options) for kind in kinds[:count].tolist()]

    def _workplace(self) -> Near:
        row = self._rng.integers(len(self._objects))
        lon, lat = (self._objects[axis][row].as_py() + self._rng.normal(0, 3e-4) for axis in "xy")
        return self._near(lon=lon, lat=lat)

    def _served(self, wishes: Wishes) -> list[float]:
        return [hit.score for hit in self._client.search(wishes, walk=True)]

    def _by_fields(self, wishes: Wishes) -> list[float]:
        query = query_of(search_request(wishes, {"walk": True}), self._snapshot)
        search = Search(self._snapshot, query, budget=_COMPLETE_FIELDS, keeper=_NO_PROXIMITIES)
        scores = []
        while not search.done:
            if search.waiting:
                search.waiting.result()
            if hits := search.advance():
                scores += hits.block.numbers[SCORE * len(hits) :][: len(hits)].tolist()
        search.close()
        return scores

    def _wait_for_idle_server(self) -> None:
        """And for this process, whose engine also measures proximities in the background."""
        server = psutil.Process(self._server.process.pid)
        processes = server, *server.children(), psutil.Process()
        while any(one.cpu_percent(0.1) > 15 for one in processes):
            pass

    def _first_use(self, among: Sequence[str]) -> tuple[list[Wishes], np.ndarray, list]:
        """Each search has three kinds that the server has not met, and then it has."""
        searches, timings = [], []
        while len(searches) < _FIRST_USES:
            self._start_anew()
            for search in batched(self._draw(among, len(among)), 3, strict=False):
                self._wait_for_idle_server()
                searches.append(search)
                timings.append(timed(self._served, search))
        self._wait_for_idle_server()
        seconds, found = zip(*timings, strict=True)
        return searches, 1000 * np.array(seconds), list(found)

    def top_tens(self) -> None:
        cases: dict[str, Callable[[], Wishes]] = {
            "common kinds": lambda: self._draw(COMMON),
            "rare kinds": lambda: self._draw(RARE),
            "two common, one rare": lambda: self._draw(COMMON, 2) + self._draw(RARE, 1),
            "two common, a point": lambda: [*self._draw(COMMON, 2), self._workplace()],
            "range": lambda: self._draw(COMMON, neighborhood="range"),
            "many=5 for one": lambda: self._draw(COMMON[:9], 2) + self._draw(COMMON[9:], 1, many=5),
        }
        self._by_fields(self._draw(COMMON))
        rows = [
            self._row(f"{name} kinds, first use", *self._first_use(kinds))
            for name, kinds in (("common", COMMON), ("rare", RARE))
        ]
        self._served(self._draw(COMMON, len(COMMON)))
        for name, draw in cases.items():
            # Some options have proximities of their own.
            for _ in range(_SLOW_QUERIES * 2):
                self._served(draw())
            self._wait_for_idle_server()
            searches = [draw() for _ in range(self._queries)]
            rows.append(self._row(name, searches, *measure(self._served, searches)))
        header = ["", "gRPC p50", "slowest", "÷ health", "fields", "worst ÷ fields"]
        header += ["SciPy", "÷ gRPC", "SciPy with a limit", "÷ gRPC"]
        print_table(f"{self._name}: three wishes on foot, k = 10, ms", header, rows)

    def _row(self, name: str, searches: list[Wishes], ms: np.ndarray, found: list) -> list[object]:
        health = np.median(measure(lambda _: self._health(), range(200))[0])
        # The fields are also timed on the searches that took longest.
        chosen = np.union1d(np.arange(len(ms))[:_SLOW_QUERIES], np.argsort(ms)[-3:])
        fields_ms, expected = measure(self._by_fields, (searches[at] for at in chosen))
        if expected != [found[at] for at in chosen]:
            sys.exit(f"{name}: the fields give other scores")
        p50, worst = np.median(ms), (ms[chosen] / fields_ms).max()
        row = [name, p50, ms.max(), p50 / health, np.median(fields_ms), worst]
        for top in self._scipy.top, self._scipy.top_within_a_limit:
            # One Dijkstra finds only the nearest place.
            if any(wish.many for wish in searches[0]):
                row += ["", ""]
                continue
            peer_ms, expected = measure(top, searches[:_SLOW_QUERIES])
            for ours, theirs in zip(found, expected, strict=False):
                _check(ours, theirs)
            row += [np.median(peer_ms), np.median(peer_ms) / p50]
        return row

    def whole_ranking(self, pandana: bool) -> None:
        def table(searcher: Client | Engine, brief: bool, wishes: Wishes) -> pa.Table:
            return searcher.search(wishes, k=None, walk=True, attributes=[], brief=brief).to_arrow()

        first_use = 1000 * timed(table, self._engine, True, self._draw(COMMON))[0]
        searches = [self._draw(COMMON) for _ in range(_WHOLE_RANKINGS)]
        # With other radii. A kind is measured once a second ranking has asked for it.
        for wishes, searcher in product(searches * 2, (self._client, self._engine)):
            table(searcher, True, [self._near(wish.keywords) for wish in wishes])
        self._wait_for_idle_server()
        ways = {
            _SERVED: partial(table, self._client, True),
            "gRPC": partial(table, self._client, False),
            "Engine, brief": partial(table, self._engine, True),
            "Engine": partial(table, self._engine, False),
            "SciPy": self._scipy.table,
        }
        if pandana:
            from benchmarks.walking.peer_pandana import PandanaPeer

            kinds = {wish.keywords: self._kinds[wish.keywords] for one in searches for wish in one}
            peer = PandanaPeer(self._network, self._scipy.junctions, self._objects, kinds)
            ways["pandana"] = peer.table
        times, scores = defaultdict(list), defaultdict(list)
        # In turn, since the machine's speed drifts.
        for wishes, (name, way) in product(searches, ways.items()):
            self._wait_for_idle_server()
            seconds, ranking = timed(way, wishes)
            times[name].append(1000 * seconds)
            scores[name].append(np.array(ranking["score"]))
            del ranking
        medians = {name: np.median(ms) for name, ms in times.items()}
        rows = [
            [name, ms, ms / medians[_SERVED], _typical_error(scores[name], scores[_SERVED])]
            for name, ms in medians.items()
        ]
        rows.append(["Engine, brief, first use", first_use, first_use / medians[_SERVED], ""])
        header = ["", "median ms", f"÷ {_SERVED}", "a score's median error, %"]
        print_table(f"{self._name}: the whole ranking on foot, as an Arrow table", header, rows)
        for ours, theirs in zip(scores[_SERVED], scores["SciPy"], strict=True):
            _check(ours, theirs)


def _typical_error(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """Between the scores at each rank."""
    ratios = [one[: len(other)] / other for one, other in zip(found, expected, strict=True)]
    return round(100 * float(np.median(np.abs(np.concatenate(ratios) - 1))), 2)
