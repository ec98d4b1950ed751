"""Two banks of a river on the equator, with one bridge far to the east.

       shop  next door    along
north   +-------------------------------------+
                                              | bridge
south   +-------------------------------------+
      across
"""

import csv

from tests.street_maps import PATH, osm_xml

# Metres in a thousandth of a degree, which is the unit of the positions below.
STEP = 111.19508
FLATS = {"next door": (0.1, 1.1), "along": (4, 1.1), "across": (0, -0.1)}
PLACES = {"shop": (0, 1.1, "supermarket"), "club": (4, -0.1, "nightclub")}
ON_FOOT = {"next door": 0.1 * STEP, "along": 4.2 * STEP, "across": 21.2 * STEP}
ROUTE_ACROSS = [(0, -0.1), (0, 0), (5, 0), (10, 0), (10, 1), (5, 1), (0, 1), (0, 1.1)]


def in_steps(route):
    return [(round(1000 * lon, 5), round(1000 * lat, 5)) for lon, lat in route]


def position(east, north):
    return {"lon": east / 1000, "lat": north / 1000}


def write_streets(path, with_footbridge=False):
    corners = ROUTE_ACROSS[1:-1]
    nodes = {id_: (east / 1000, north / 1000) for id_, (east, north) in enumerate(corners, 1)}
    bridges = [[3, 4], [1, 6]] if with_footbridge else [[3, 4]]
    ways = [([1, 2, 3], PATH), ([4, 5, 6], PATH)]
    path.write_text(osm_xml(nodes, ways + [(ends, PATH | {"bridge": "yes"}) for ends in bridges]))
    return path


def write_all(folder):
    """flats.csv, places.csv and streets.osm."""
    tables = {
        "flats": [{"id": id_, **position(*spot)} for id_, spot in FLATS.items()],
        "places": [
            {"id": id_, **position(*spot), "text": text} for id_, (*spot, text) in PLACES.items()
        ],
    }
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    write_streets(folder / "streets.osm")
