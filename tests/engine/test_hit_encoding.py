from nearwise_server.model.query import Preference, Query
from nearwise_server.rpc.wire.hit_encoding import HitEncoder
from nearwise_server.search.search import Search
from tests.engine.running import run, snapshot_of

CAFE = {"id": "f", "name": "Café", "x": -179.1234567, "y": 52.7654321, "text": "cafe"}
TYPES = {"price": float, "kind": str, "open": bool}


def test_every_field_reads_back():
    attributes = {"price": -0.5, "kind": "", "open": False}
    objects = [
        {"id": "0870", "name": "旅館", "x": 0.0, "y": 1.5, "attributes": attributes},
        {"id": "bare", "x": 0.0, "y": 0.0},
    ]
    snapshot = snapshot_of(objects, [CAFE], attribute_types=TYPES)
    query = Query([Preference("cafe"), Preference("unheard", away=True)])
    hit, bare = run(snapshot, query).hits

    assert (hit.rank, hit.id, hit.name, hit.lat, hit.lon) == (1, "0870", "旅館", 1.5, 0)
    assert hit.HasField("lon")
    assert not hit.HasField("x")
    values = {name: getattr(v, v.WhichOneof("kind")) for name, v in hit.attributes.items()}
    assert values == attributes
    near, away = hit.matches
    assert (near.name, near.lon, near.lat) == ("Café", CAFE["x"], CAFE["y"])
    assert not away.HasField("feature_id")
    assert (bare.rank, bare.name, len(bare.attributes)) == (2, "", 0)

    query.attributes = ["open"]
    assert list(run(snapshot, query).hits[0].attributes) == ["open"]


def test_large_hits_come_in_pieces():
    sizes = [300_000] * 9 + [1_100_000]
    objects = [
        {"id": str(n), "x": float(n), "y": 2.0, "attributes": {"kind": "k" * size}}
        for n, size in enumerate(sizes)
    ]
    snapshot = snapshot_of(objects, [CAFE], planar=True, attribute_types=TYPES)
    query = Query([Preference("cafe")])
    hits = run(snapshot, query).hits
    assert [(hit.rank, hit.x, len(hit.attributes["kind"].text)) for hit in hits] == [
        (n + 1, n, size) for n, size in enumerate(sizes)
    ]
    search = Search(snapshot, query)
    assert search.advance() == len(sizes)
    assert max(len(piece) for piece, _ in HitEncoder(search).encode(1)) < 1_200_000
