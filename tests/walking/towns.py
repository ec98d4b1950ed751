"""Seeded towns whose streets favour the awkward, and queries that walk on them."""

import math
from itertools import pairwise, product

import shapely

from nearwise_server.model.query import Neighborhood
from tests.engine.worlds import Generator
from tests.street_maps import PATH, osm_xml

METRES_A_DEGREE = 111_195
CENTRES = [(6.08, 50.77), (0, 0), (-70.6, -33.4), (15.6, 78.2), (180, -17)]
ODD_WAYS = [
    PATH | {"bridge": "yes"},
    PATH | {"bridge": "viaduct"},
    PATH | {"tunnel": "yes"},
    PATH | {"tunnel": "building_passage", "bridge": "no"},
    PATH | {"access": "private"},
    PATH | {"access": "no", "foot": "yes"},
    {"highway": "motorway"},
    {"highway": "busway", "foot": "designated"},
    {"highway": "trunk", "motorroad": "yes"},
    {"highway": "construction", "foot": "yes"},
    {"railway": "platform"},
]
BARRIERS = [
    {"barrier": "gate"},
    {"barrier": "gate", "access": "private"},
    {"barrier": "fence"},
    {"barrier": "wall", "foot": "yes"},
]


class Town(Generator):
    """A grid with gaps. In a regular one, streets and rows lie on a lattice, and so tie."""

    def __init__(self, seed, blocks=None):
        super().__init__(seed)
        rng = self.rng
        self.planar, self.spread, self.centre = False, 0.003, rng.choice(CENTRES)
        self.is_regular = rng.random() < 0.3
        self.blocks, width = blocks or rng.choice([1, 3, 5, 8]), rng.choice([61, 143])
        # Whole steps of OpenStreetMap's coordinates, so that a lattice stays one in a file.
        wide = width / METRES_A_DEGREE / math.cos(math.radians(self.centre[1]))
        self.block = round(wide, 5), round(1.37 * width / METRES_A_DEGREE, 5)
        # The reference's shapes do not cross the date line. In the far north, the engine's edges
        # stray by centimetres, which a shape's tolerance allows.
        self.shape_share = rng.choice([0, 0.25]) if self.centre in CENTRES[:3] else 0
        self.nodes, self.ways = {}, []
        self._unused_ids = rng.sample(range(1, 1 << 40), 2000 + 100 * self.blocks**2)
        self._lay_streets()

    def write(self, folder):
        path = folder / "town.osm"
        path.write_text(osm_xml(dict(sorted(self.nodes.items())), self.ways))
        return path

    def at(self, east, north):
        """From a position in blocks."""
        lon = self.centre[0] + (east - self.blocks / 2) * self.block[0]
        lat = self.centre[1] + (north - self.blocks / 2) * self.block[1]
        return round((lon + 180) % 360 - 180, 7), round(lat, 7)

    def _node(self, east, north, wobble=0.0):
        if not self.is_regular:
            east, north = self.rng.gauss(east, wobble), self.rng.gauss(north, wobble)
        id_ = self._unused_ids.pop()
        self.nodes[id_] = (*self.at(east, north), self.maybe(0.02, self.rng.choice(BARRIERS), {}))
        return id_

    def _ring(self, east, north, reach, count):
        """Off the lattice, so that no point is all but as near to two of its sides."""
        turns = [0.1 + 2 * math.pi * step / count for step in range(count)]
        east, north = east + 0.013, north + 0.029
        return [self._node(east + reach * math.cos(t), north + reach * math.sin(t)) for t in turns]

    def _lay_streets(self):
        rng, size = self.rng, self.blocks
        corners = {spot: self._node(*spot, 0.12) for spot in product(range(size + 1), repeat=2)}
        gaps = rng.choice([0, 0.15, 0.35])
        for (x, y), (dx, dy) in product(corners, [(0, 1), (1, 0)]):
            if (x + dx, y + dy) not in corners or (rng.random() < gaps and (x or y)):
                continue
            for _ in range(1 if self.is_regular else rng.choice([1] * 9 + [2])):
                count = rng.choice([1, 1, 2, 4, 4, 25])
                shares = [step / count for step in range(1, count)]
                bends = [self._node(x + s * dx, y + s * dy, 0.2 / count) for s in shares]
                tags = self.maybe(0.2, rng.choice(ODD_WAYS), PATH) if x or y else PATH
                self.ways.append(([corners[x, y], *bends, corners[x + dx, y + dy]], tags))
        for spot in rng.choices(list(corners), k=size):
            self._add_oddity(spot, corners)
        # Islands with no junction: one that is dropped, and perhaps one that is kept.
        for east, reach in (-0.7, 0.3), *self.maybe(0.6, [(size + 3.5, 3)], []):
            ring = self._ring(east, size / 2, reach, 9)
            self.ways.append(([*ring, ring[0]], PATH))

    def _add_oddity(self, spot, corners):
        rng, corner = self.rng, corners[spot]
        match rng.choice(["loop", "dead end", "flyover", "shared", "twin", "cut off"]):
            case "loop":
                self.ways.append(([corner, *self._ring(*spot, 0.3, 3), corner], PATH))
            case "dead end":
                self.ways.append(([corner, *self._ring(*spot, 0.4, 5)[:2]], PATH))
            case "flyover":
                self.ways.append(([corner, rng.choice(list(corners.values()))], ODD_WAYS[0]))
            case "shared":
                stops = rng.choice(list(pairwise(rng.choice(self.ways)[0])))
                self.ways.append((stops[::-1], rng.choice([PATH, *ODD_WAYS[:3]])))
            case "twin":
                twin = self._unused_ids.pop()
                self.nodes[twin] = self.nodes[corner][:2]
                self.ways.append(([corner, twin, self._ring(*spot, 0.2, 1)[0]], PATH))
            case "cut off":
                outside = self._unused_ids.pop()
                self.ways.append(([corner, outside, rng.choice(list(corners.values()))], PATH))

    def position(self):
        rng, size = self.rng, self.blocks
        if self.shared and rng.random() < 0.3:
            # On another row, or either side of being next door to it.
            x, y = rng.choice(self.shared)
            return x, y + rng.choice([0, 0, 7, 19.3, -20.9, 33]) / METRES_A_DEGREE
        if rng.random() < 0.1:
            spot = rng.choice(list(self.nodes.values()))[:2]
        elif self.is_regular:
            spot = self.at(rng.randint(-1, 2 * size) / 2, rng.randint(0, size) + 0.31)
        else:
            reach = rng.choice([0.5] * 8 + [4, 40])
            spot = self.at(*(rng.uniform(-reach, size + reach) for _ in "xy"))
        self.shared.append(spot)
        return spot

    def shape(self, x, y):
        rng = self.rng
        wide, tall = (side * rng.uniform(0.05, 0.9) for side in self.block)
        x, y = x + wide * rng.random(), y + tall * rng.random()

        def ring(share, count):
            turns = [0.3 + 2 * math.pi * step / count for step in range(count)]
            return [(x + share * wide * math.cos(t), y + share * tall * math.sin(t)) for t in turns]

        area, line = shapely.Polygon(ring(1, rng.choice([3, 30]))), shapely.LineString(ring(2, 3))
        with_hole = shapely.Polygon(ring(1.5, 5), [ring(0.7, 4)])
        several = shapely.GeometryCollection([area, line, shapely.Point(ring(3, 1))])
        return rng.choice([area, area, line, with_hole, several])

    def radius(self):
        return self.rng.choice([15, 60, 150, 300, 300, 500, 5e3])

    def region(self):
        corners = [self.at(*(self.rng.uniform(-1, self.blocks + 1) for _ in "xy")) for _ in "abc"]
        return None if self.centre[0] == 180 else shapely.to_wkt(shapely.Polygon(corners), -1)

    def preference(self, combine):
        preference = super().preference(combine)
        # Rounding decides which of two mirrored features is nearest, and their relevances differ.
        if self.is_regular and preference.neighborhood == Neighborhood.NEAREST:
            preference.neighborhood = Neighborhood.INFLUENCE
        return preference

    def query(self):
        """At least one preference walks, by its own option or the query's."""
        while True:
            query = super().query()
            query.walk = self.rng.random() < 0.5
            for preference in query.preferences:
                if not (preference.away or preference.is_number):
                    preference.walk = self.rng.choice([None, None, True, True, False])
            if any(map(query.walks, query.preferences)):
                return query
