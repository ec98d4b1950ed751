"""Cities as the judge sees them. Their tags and shapes are read here, and not by Nearwise."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import osmium
import shapely

HOMES = 400
Tags = dict[str, str]

# The tag behind each of Berlin's categories, where that is not simply its last word as a value.
_BERLIN_TAGS = {
    "busstop": "highway=bus_stop",
    "tramstop": "railway=tram_stop",
    "station": "railway=station",
    "subway": "station=subway",
    "rentalcar": "amenity=car_rental",
    "fastfood": "amenity=fast_food",
    "icecream": "amenity=ice_cream",
    "nursery": "amenity=kindergarten",
    "christian": "amenity=place_of_worship religion=christian",
    "islamic": "amenity=place_of_worship religion=muslim",
    "jewish": "amenity=place_of_worship religion=jewish",
    "postoffice": "amenity=post_office",
    "firestation": "amenity=fire_station",
    "carrepair": "shop=car_repair",
    "book": "shop=books",
    "diy": "shop=doityourself",
    "phone": "shop=mobile_phone",
    "laundrette": "shop=laundry",
}
_VALUE_KEYS = ("amenity", "shop", "tourism", "leisure", "historic", "sport")


@dataclass
class City:
    name: str
    features: Path
    # By id, with each shape in longitude and latitude.
    tags: dict[str, Tags]
    shapes: dict[str, shapely.Geometry]
    # Longitudes and latitudes of the objects to rank.
    homes: np.ndarray

    def having(self, rule: str) -> list[str]:
        options = [option.split("+") for option in rule.split("|") if option]
        return [
            place
            for place, tags in self.tags.items()
            if any(all(_holds(test, tags) for test in option) for option in options)
        ]

    def distances(self, places: list[str]) -> np.ndarray:
        """From each home to the nearest of the places, in degrees of latitude."""
        scale = [math.cos(math.radians(self.homes[0, 1])), 1]
        flat = shapely.transform([self.shapes[place] for place in places], lambda xy: xy * scale)
        tree, homes = shapely.STRtree(flat), shapely.points(self.homes * scale)
        return tree.query_nearest(homes, return_distance=True, all_matches=False)[1]


def _holds(test: str, tags: Tags) -> bool:
    key, sign, wanted = re.fullmatch(r"([^=~]+)([=~]?)(.*)", test).groups()
    if key not in tags or tags[key] == "no":
        return False
    if sign == "~":
        return bool(re.search(wanted, tags[key], re.IGNORECASE))
    return not sign or wanted in map(str.strip, tags[key].split(";"))


def _sample(points: list[tuple[float, float]]) -> np.ndarray:
    return np.random.default_rng(1).permutation(points)[:HOMES]


def from_extract(path: Path) -> City:
    """The homes are buildings. Private places are nobody's answer."""
    tags, shapes, buildings, wkb = {}, {}, [], osmium.geom.WKBFactory()
    tagged = osmium.FileProcessor(path).with_areas().with_filter(osmium.filter.EmptyTagFilter())
    for element in tagged:
        own = dict(element.tags)
        if own.get("access") == "private":
            continue
        if element.is_area():
            name = f"{'way' if element.from_way() else 'relation'}/{element.orig_id()}"
            if element.num_rings()[0]:
                tags[name], shapes[name] = own, shapely.from_wkb(wkb.create_multipolygon(element))
            continue
        name = f"{ {'n': 'node', 'w': 'way', 'r': 'relation'}[element.type_str()] }/{element.id}"
        tags[name] = own
        nodes = [element] if element.is_node() else element.nodes if element.is_way() else []
        points = [(node.lon, node.lat) for node in nodes if node.location.valid()]
        if points and name not in shapes:
            shapes[name] = shapely.MultiPoint(points)
        if points and "building" in own:
            buildings.append(points[0])
    return City(path.name.partition(".")[0], path, tags, shapes, _sample(buildings))


def berlin(folder: Path) -> City:
    """Nearwise sees only a name and a plain category."""
    tags, shapes, path = {}, {}, folder / "berlin_pois.csv"
    with path.open(encoding="utf-8") as places:
        for row in csv.DictReader(places):
            value = row["category"].split()[-1]
            pairs = (tag.split("=") for tag in _BERLIN_TAGS.get(value, "").split())
            tags[row["id"]] = (dict(pairs) or dict.fromkeys(_VALUE_KEYS, value)) | {
                "name": row["name"]
            }
            shapes[row["id"]] = shapely.Point(float(row["lon"]), float(row["lat"]))
    with (folder / "berlin_listings.csv").open(encoding="utf-8") as listings:
        homes = [(float(row["lon"]), float(row["lat"])) for row in csv.DictReader(listings)]
    return City("berlin", path, tags, shapes, _sample(homes))
