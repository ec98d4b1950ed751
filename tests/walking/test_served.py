"""Walking through a real server, and the same through an Engine."""

import asyncio
import pickle

import pytest
from pytest import approx

from nearwise import (
    AsyncClient,
    Away,
    InvalidArgumentError,
    Lower,
    Near,
    NearwiseError,
    Query,
)
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server import Engine
from tests.client.support import code_blocks
from tests.serving import ask, connect, hits_of
from tests.street_maps import PATH, osm_xml
from tests.walking.riverside import (
    ON_FOOT,
    ROUTE_ACROSS,
    STEP,
    in_steps,
    position,
    write_streets,
)


@pytest.fixture(params=["server", "engine"])
def searcher(request, folder):
    if request.param == "server":
        return request.getfixturevalue("client")
    return Engine("flats.csv", "places.csv", streets="streets.osm")


def distances(hits, wish=0):
    return {hit.id: hit.matches[wish].distance for hit in hits}


def test_a_search_walks_for_each_near_that_does_not_say(searcher):
    wishes = ["supermarket", Near("supermarket", walk=False), Near(**position(0, 1.1))]
    stream = searcher.search([*wishes, Away("nightclub")], walk=True)
    hits = list(stream)
    assert distances(hits, 0) == distances(hits, 2) == approx(ON_FOOT, abs=0.01)
    assert distances(hits, 1)["across"] == distances(hits, 3)["along"] == approx(1.2 * STEP)
    assert stream.stats.junctions_settled > 0

    own = searcher.search([Near("supermarket", walk=True), "supermarket"])
    assert distances(own) == approx(ON_FOOT, abs=0.01)
    brief = searcher.search("supermarket", walk=True, brief=True)
    assert distances(brief) == approx(ON_FOOT, abs=0.01)
    straight = searcher.search("supermarket")
    assert [hit.id for hit in straight] == ["next door", "across", "along"]
    assert straight.stats.junctions_settled == 0


def test_routes_reach_hits_and_tables_only_when_asked(searcher):
    wishes = [Near("supermarket", label="shop"), Away("nightclub")]
    hits = {hit.id: hit for hit in searcher.search(wishes, walk=True, routes=True)}
    shop, club = pickle.loads(pickle.dumps(hits["across"])).matches
    assert (in_steps(shop.route), club.route) == (ROUTE_ACROSS, ())
    assert in_steps(hits["next door"].matches[0].route) == [(0.1, 1.1), (0, 1.1)]

    table = searcher.search(wishes, walk=True, routes=True).to_arrow()
    routes = [hit.to_dict()["matches"][0]["route"] for hit in hits.values()]
    assert table["shop_route"].to_pylist() == routes
    assert table["match2_route"].null_count == 3
    assert list(searcher.search(wishes, walk=True, routes=True).to_pandas().shop_route) == routes
    assert searcher.search(wishes, walk=True, routes=True, ids=[]).to_arrow().schema == table.schema

    plain = searcher.search(wishes, walk=True)
    assert next(plain).matches[0].route == ()
    assert not [name for name in plain.to_arrow().column_names if name.endswith("route")]


def test_a_token_belongs_to_its_way_of_measuring(searcher):
    first = searcher.search("supermarket", walk=True, k=1)
    assert [hit.id for hit in first] == ["next door"]
    rest = searcher.search("supermarket", walk=True, routes=True, resume_token=first.resume_token)
    assert [(hit.rank, hit.id) for hit in rest] == [(2, "along"), (3, "across")]
    for wish, options in ("supermarket", {}), (Near("supermarket", walk=False), {"walk": True}):
        with pytest.raises(InvalidArgumentError, match="the same query"):
            searcher.search(wish, resume_token=first.resume_token, **options)


def test_what_cannot_walk_is_refused(searcher):
    for wish, options, field in (
        (Away("nightclub", walk=True), {}, "preferences[0].walk"),
        ("supermarket", {"walk": True, "streets": "lanes"}, "streets"),
        ("supermarket", {"walk": True, "routes": True, "k": 1001}, "k"),
        ("supermarket", {"walk": True, "routes": True, "k": None}, "k"),
        ("supermarket", {"routes": True}, "routes"),
        ("supermarket", {"walk": True, "algorithm": "published"}, "algorithm"),
        ("supermarket", {"walk": "yes"}, "walk"),
    ):
        with pytest.raises(NearwiseError) as refusal:
            searcher.search(wish, **options)
        assert refusal.value.field == field, refusal.value


def test_a_walk_needs_streets_and_a_globe(folder):
    with pytest.raises(NearwiseError, match=r"streets.*OpenStreetMap"):
        Engine("flats.csv", "places.csv").search("supermarket", walk=True)
    (folder / "plan.csv").write_text("id,x,y,text,rent\na,0,0,supermarket,5\n")
    with pytest.warns(UserWarning, match="no walk starts or ends there"):
        planar = Engine("plan.csv", "plan.csv", streets="streets.osm", planar=True)
    with pytest.raises(NearwiseError, match="planar"):
        planar.search("supermarket", walk=True)
    # Nothing here walks.
    assert len(list(planar.search(Lower("rent", good=1, scale=1), walk=True))) == 1


def test_hit_messages_and_metrics_tell_of_the_walk(server):
    request = ask("supermarket or nightclub", {"many": 2}, walk=True, routes=True)
    with connect(server.address) as channel:
        messages = list(NearwiseServiceStub(channel).Search(request))
    [club] = next(hit.matches for hit in hits_of(messages) if hit.id == "across")
    routes = [in_steps(zip(m.route[::2], m.route[1::2], strict=True)) for m in (club, *club.others)]
    assert routes == [[(0, -0.1), (0, 0), (4, 0), (4, -0.1)], ROUTE_ACROSS]
    samples = {one.name: one.value for each in server.monitor.collect() for one in each.samples}
    assert samples["nearwise_query_junctions_settled_sum"] == messages[-1].stats.junctions_settled


def test_many_searches_walk_in_the_asyncio_client(server):
    async def farthest():
        async with AsyncClient(server.address) as client:
            queries = ["supermarket", Query("supermarket", walk=False, routes=False)]
            results = client.search_many(queries, walk=True, routes=True)
            return [result.hits[-1] async for result in results]

    on_foot, straight = asyncio.run(farthest())
    assert in_steps(on_foot.matches[0].route) == ROUTE_ACROSS
    assert (straight.id, straight.matches[0].route) == ("along", ())


def test_a_watch_follows_objects_features_and_its_own_streets(client, nearwise, folder):
    def order(update):
        return [hit.id for hit in update.hits]

    with client.watch("supermarket", walk=True, routes=True, k=3) as updates:
        assert in_steps(next(updates).hits[2].matches[0].route) == ROUTE_ACROSS
        # It is nearer in a straight line, and no nearer on foot.
        client.upsert("flats", [{"id": "far bank", **position(-0.5, 0.1)}])
        client.upsert("flats", [{"id": "by the bridge", **position(10, 1.1)}])
        assert order(next(updates)) == ["next door", "along", "by the bridge"]

        write_streets(folder / "later.osm", with_footbridge=True)
        assert nearwise("import streets plans later.osm --store store")[0] == 0
        assert nearwise("import streets town later.osm --store store --replace")[0] == 0
        assert order(next(updates)) == ["next door", "across", "far bank"]

        client.upsert("places", [{"id": "new", **position(10, 1.1), "text": "supermarket"}])
        assert order(next(updates)) == ["by the bridge", "next door", "across"]


def test_a_page_keeps_the_streets_of_its_revision(client, nearwise, folder):
    first = client.search("supermarket", walk=True, k=1)
    assert len(list(first)) == 1
    write_streets(folder / "later.osm", with_footbridge=True)
    assert nearwise("import streets town later.osm --store store --replace")[0] == 0
    newer = client.search("supermarket", walk=True, min_revision=first.revision + 1)
    assert distances(newer)["across"] == approx(1.2 * STEP)
    rest = client.search("supermarket", walk=True, resume_token=first.resume_token)
    assert distances(rest)["across"] == approx(ON_FOOT["across"], abs=0.01)


def test_the_documented_example_runs(tmp_path, capsys):
    shop, house = {"shop": "supermarket", "name": "Corner"}, {"building": "yes"}
    nodes = {1: (6, 0), 2: (6.003, 0), 3: (6.003, 0.004), 4: (6, 0, house), 5: (6.003, 0.004, shop)}
    (extract := tmp_path / "town.osm").write_text(osm_xml(nodes, [([1, 2, 3], PATH)]))
    [example] = code_blocks("walking.md", "python")
    exec(example.replace("aachen.osm.pbf", str(extract)).replace("way/97546235", "node/4"), {})
    assert capsys.readouterr().out == "Corner: 778 m, 3 points\nCorner: 556 m, 0 points\n"
