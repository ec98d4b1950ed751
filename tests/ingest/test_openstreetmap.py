import json

import osmium
import pytest
import shapely

from nearwise_server import demo
from nearwise_server.model.rows import Kind

CORNERS = {10: (0, 0), 11: (4, 0), 12: (4, 4), 13: (0, 4), 14: (1, 1), 15: (3, 1), 16: (2, 3)}
CORNERS[17] = (3, 3)
CAFE = {
    "amenity": "cafe",
    "name": "Kahvila",
    "name:en": "Corner House",
    "name:etymology": "Nobody",
    "brand": "Bean",
    "cuisine": "ramen",
    "internet_access": "wlan",
    "diet:vegan": "yes",
    "wheelchair": "no",
}
NODES = {
    2: CAFE,
    3: {"tourism": "hotel", "stars": "4"},
    4: {"leisure": "pitch", "access": "private"},
    5: {"highway": "crossing"},
    6: {"highway": "platform;bus_stop"},
    7: {"shop": "no"},
}
# Node 99 and way 99 lie outside the extract.
WAYS = {
    2: ([10, 11, 12, 13, 10], {"tourism": "hotel"}),
    3: ([10, 11, 99, 12, 13, 10], {"leisure": "park"}),
    4: ([10, 11, 12], {}),
    5: ([12, 13, 10], {}),
    6: ([14, 15, 16, 14], {}),
    7: ([99, 98], {"leisure": "park"}),
    8: ([15, 16, 17, 15], {}),
}
RELATIONS = {
    # Its two holes share an edge.
    2: ([4, 5, 6, 8], {"type": "multipolygon", "leisure": "park"}),
    3: ([4, 99], {"type": "multipolygon", "leisure": "park"}),
    4: ([6], {"type": "site", "amenity": "university"}),
}


def write_extract(path):
    """Nodes come last and out of order, as Overpass gives them."""
    with osmium.SimpleWriter(path) as writer:
        for number, (ways, tags) in RELATIONS.items():
            members = [("w", way, "") for way in ways]
            writer.add_relation(osmium.osm.mutable.Relation(id=number, members=members, tags=tags))
        for number, (nodes, tags) in WAYS.items():
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=nodes, tags=tags))
        for number in [*CORNERS, *NODES]:
            at, tags = CORNERS.get(number, (5, 6)), NODES.get(number, {})
            writer.add_node(osmium.osm.mutable.Node(id=number, location=at, tags=tags))


def write_overpass(path):
    elements = [{"type": "node", "id": n, "lon": 5, "lat": 6, "tags": t} for n, t in NODES.items()]
    elements += [{"type": "node", "id": n, "lon": x, "lat": y} for n, (x, y) in CORNERS.items()]
    elements += [
        {"type": "way", "id": n, "nodes": refs, "tags": t} for n, (refs, t) in WAYS.items()
    ]
    for number, (ways, tags) in RELATIONS.items():
        members = [{"type": "way", "ref": way} for way in ways]
        elements.append({"type": "relation", "id": number, "members": members, "tags": tags})
    path.write_text(json.dumps({"elements": elements}))


@pytest.fixture(params=["city.osm.pbf", "city.osm", "city.json"])
def city(request, tmp_path):
    path = tmp_path / request.param
    (write_overpass if path.suffix == ".json" else write_extract)(path)
    return path


def test_features_are_picked_by_tag_and_shaped(load, city):
    read = load(file=city)
    shapes = dict(zip(read.id, shapely.from_wkb(read.shape), strict=True))
    assert {
        name: shape and (shape.area, round(shape.length)) for name, shape in shapes.items()
    } == {
        "node/2": None,
        "node/3": None,
        "node/6": None,
        "way/2": (16, 16),
        "way/3": (0, 12),
        "relation/2": (13, 23),
        "relation/3": (0, 8),
        "relation/4": (2, 6),
    }
    assert (read.summary.skipped["access=private"], read.summary.skipped["no position"]) == (1, 1)
    at = read.id.index("relation/2")
    assert shapes["relation/2"].contains(shapely.Point(read.x[at], read.y[at]))


def test_words_and_names(load, city):
    read = load(file=city)
    words = set(read.text[0].split())
    assert {"cafe", "coffee", "wifi", "vegan", "ramen", "ラーメン"} <= words
    assert not {"wheelchair", "no", "yes", "wlan"} & words
    assert read.text[read.id.index("node/6")].startswith("bus_stop")
    assert (read.name[0], read.other_names[0]) == ("Kahvila", "Corner House; Bean")


def test_objects_are_hotels_unless_told_otherwise(load, city):
    hotels = load(file=city, kind=Kind.OBJECTS)
    assert (hotels.id, hotels.attributes["stars"]) == (["node/3", "way/2"], [4, None])
    others = load(file=city, kind=Kind.OBJECTS, tag=["amenity", "highway=crossing"])
    assert others.id == ["node/2", "node/5", "relation/4"]
    assert load(file=city, kind=Kind.OBJECTS, tag=["aeroway"]).id == []


def test_overpass_centres_and_inline_geometry(load):
    line = [{"lat": 1, "lon": 2}, {"lat": 1, "lon": 3}]
    elements = [
        {"type": "way", "id": 1, "center": {"lat": 5, "lon": 6}, "nodes": [8, 9], "tags": CAFE},
        {"type": "way", "id": 2, "geometry": line, "tags": CAFE},
    ]
    read = load(json.dumps({"elements": elements}), file="a.json")
    assert read.y == [5, 1]
    assert shapely.from_wkb(read.shape[1]).length == 1


def test_geojson_from_overpass_follows_the_same_rules(load):
    def export(*elements):
        point = {"type": "Point", "coordinates": [5, 6]}
        features = [
            {"type": "Feature", "geometry": point, "properties": {"@id": f"node/{n}", **tags}}
            for n, tags in elements
        ]
        return json.dumps({"type": "FeatureCollection", "features": features})

    read = load(export((2, {}), *NODES.items()), file="a.geojson")
    assert read.id == ["node/2", "node/3", "node/6"]
    assert "coffee" in read.text[0]
    assert read.summary.skipped.total() == 4
    assert load(file="a.geojson", kind=Kind.OBJECTS).id == ["node/3"]
    assert load(export((2, CAFE)), file="a.geojson", kind=Kind.OBJECTS).id == ["node/2"]


def test_built_in_aliases_are_only_for_tags(load):
    assert load("lat,lon,text,amenity\n1,2,cafe,cafe\n").text == ["cafe"]
    assert load("lat,lon,category\n1,2,cafe\n").text == ["cafe"]
    assert "coffee" in load("lat,lon,amenity\n1,2,cafe\n").text[0]


def test_users_aliases_apply_to_any_file_once(load, refusal, tmp_path):
    aliases = tmp_path / "aliases.txt"
    aliases.write_text("pub -> ale\nbeer hall <-> pub  # both ways\nnet=yes -> wifi\n")
    content = "lat,lon,text,net\n1,2,Beer Halls,yes\n1,2,hall,no\n1,2,,yes\n"
    texts = load(content, aliases=str(aliases)).text
    assert texts == ["Beer Halls wifi pub ale", "hall", "wifi"]
    assert load(f"lat,lon,text,net\n1,2,{texts[0]},yes\n", aliases=str(aliases)).text == texts[:1]
    aliases.write_text("pub, bar\n")
    assert "line 1" in refusal(content, aliases=str(aliases))


def test_the_demo_has_hotels_and_cafes_with_wifi(load):
    assert len(load(file=demo.OBJECTS, kind=Kind.OBJECTS).id) == 27
    assert any({"coffee", "wifi"} <= set(text.split()) for text in load(file=demo.FEATURES).text)
