"""Runs a search that walks in each way that the engine has, and compares it with the oracle."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pytest import approx

from benchmarks import oracle
from benchmarks.walking.extract import segments_of
from benchmarks.walking.reference import NEXT_DOOR, Network, directions, doors_of, metres
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.ingest.osm.streets import read_streets
from nearwise_server.model.query import Algorithm
from nearwise_server.model.rows import Kind
from nearwise_server.search.planner import ENDLESS
from tests.engine.running import MEASURED, OBJECT_DRIVEN, SWEPT, assert_ordered, to_rows
from tests.engine.worlds import ATTRIBUTES
from tests.walking.towns import Town

# Metres. The engine's distances are good to about a millimetre.
TOLERANCE = 0.01
BY_FIELDS = OBJECT_DRIVEN._replace(local_junctions=0)
FROM_EACH_OBJECT = OBJECT_DRIVEN._replace(local_junctions=ENDLESS)


def every_way(query):
    changing_over = OBJECT_DRIVEN._replace(local_junctions=40)
    for budget in (BY_FIELDS, FROM_EACH_OBJECT, changing_over, SWEPT):
        yield query, {"budget": budget}
    for budget in (BY_FIELDS, FROM_EACH_OBJECT, SWEPT, None):
        yield query, {"budget": budget, "keeper": MEASURED}
    yield replace(query, algorithm=Algorithm.IFA), {}


class Case:
    """A town with rows. The engine and the oracle each read its file for themselves."""

    def __init__(self, seed, folder, objects=None, features=None, blocks=None):
        self.town = town = Town(seed, blocks)
        self.path = town.write(folder)
        sizes = objects or town.rng.choice([1, 17, 60]), features or town.rng.choice([2, 17, 50])
        self.objects, self.features, _ = town.world(*sizes)
        self.snapshot = self.build(self.objects, self.features)

    def build(self, objects, features):
        rows = {
            kind.value: to_rows(kind, held, False, ATTRIBUTES)
            for kind, held in zip(Kind, (objects, features), strict=True)
        }
        return Snapshot.build(rows, streets={"streets": read_streets(self.path)})

    @cached_property
    def network(self):
        return Network(segments_of(self.path))

    @cached_property
    def on_foot(self):
        return oracle.OnFoot(self.network, self.objects)

    def assert_agrees(self, query, result):
        """A whole ranking. Where two features all but tie, either may be named."""
        ranking = oracle.rank(self.objects, self.features, query, on_foot=self.on_foot)
        expected = {hit.id: hit for hit in ranking}
        assert sorted(hit.id for hit in result.hits) == sorted(expected)
        assert_ordered(result.keys)
        slack = sum(each.weight * TOLERANCE / each.radius for each in query.preferences)
        for hit, key in zip(result.hits, result.keys, strict=True):
            truth = expected[hit.id]
            assert key.log_score == approx(truth.log_score, abs=slack), hit
            assert key.distance == approx(truth.distance, abs=TOLERANCE * len(hit.matches)), hit
            for parts in zip(query.preferences, hit.matches, truth.matches, strict=True):
                self._assert_explains(query, hit, *parts)

    def _assert_explains(self, query, hit, preference, best, explanation):
        assert (best is None) == (explanation is None), (hit, explanation)
        if best is None:
            return
        matches = [best, *best.others]
        assert len({match.feature_id for match in matches}) == len(matches)
        for match, truth in zip(matches, [explanation, *explanation.others], strict=True):
            assert match.distance == approx(truth.distance, abs=TOLERANCE), (hit, truth)
            assert match.relevance == approx(truth.relevance, rel=1e-9)
            assert match.score == approx(2**truth.log_s, rel=TOLERANCE / preference.radius)
            if match.feature_id != truth.feature_id:
                place = self._row(self.objects, hit.id)
                named, meant = (self._row(self.features, one.feature_id) for one in (match, truth))
                measure = self.on_foot if query.walks(preference) else _straight
                assert measure(place, named) == approx(truth.distance, abs=TOLERANCE)
                # No rounding can part features that are in one spot, or both around the object.
                assert truth.distance > 0 or "shape" in named or "shape" in meant
                assert not np.array_equal(doors_of(named), doors_of(meant))

    @staticmethod
    def _row(rows, id_):
        return next(row for row in rows if row["id"] == id_)

    def assert_is_route(self, hit, match):
        points = directions(*np.array(match.route).T)
        assert metres(points[:-1], points[1:]).sum() == approx(match.distance, abs=TOLERANCE)
        assert metres(points[0], directions(hit.lon, hit.lat)) < TOLERANCE
        ends = [[match.lon, match.lat]]
        if match.feature_id and match.distance > NEXT_DOOR:
            ends = doors_of(self._row(self.features, match.feature_id))
        assert metres(points[-1], directions(*np.transpose(ends))).min() < TOLERANCE
        # All but the first and last steps lie along one segment each.
        segments = np.arange(len(self.network.length))
        on = [self.network.project(point[None], segments).connector < TOLERANCE for point in points]
        assert all((on[step] & on[step + 1]).any() for step in range(1, len(points) - 2))


def _straight(place, feature):
    return oracle.distance(place, feature, planar=False)
