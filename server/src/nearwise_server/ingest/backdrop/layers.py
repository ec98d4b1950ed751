"""What a backdrop shows."""

from math import inf
from typing import NamedTuple

from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.osm.selection import Selection
from nearwise_server.model.rows import Kind


class Layer(NamedTuple):
    name: str
    # As --tag takes them, with spaces between.
    tags: str
    is_area: bool = False
    # In metres. A map that is any wider has this layer only round its best hits.
    widest_map: float = inf
    # In metres. A backdrop that is simplified any further leaves this layer out.
    coarsest: float = inf

    @property
    def selection(self) -> Selection:
        return Selection(Kind.OBJECTS, ReadOptions(tag=tuple(self.tags.split())))


COAST = Layer("coast", "natural=coastline")
WATER = Layer("water", "natural=water waterway=riverbank,dock landuse=reservoir,basin", True)
ROADS = (
    Layer("highway", "highway=motorway,trunk,primary"),
    Layer(
        "road",
        "highway=secondary,tertiary,motorway_link,trunk_link,primary_link,secondary_link",
        widest_map=400_000,
        coarsest=64,
    ),
    Layer(
        "street",
        "highway=residential,unclassified,living_street,road,tertiary_link",
        widest_map=120_000,
        coarsest=16,
    ),
)
PEDESTRIAN = Layer("pedestrian", "highway=pedestrian", widest_map=120_000, coarsest=16)
# An element belongs to the first that it fits.
LAYERS = (
    COAST,
    *ROADS,
    PEDESTRIAN,
    Layer("lane", "highway=service", widest_map=40_000, coarsest=2),
    Layer(
        "path",
        "highway=footway,path,steps,cycleway,track,bridleway man_made=pier",
        widest_map=40_000,
        coarsest=2,
    ),
    Layer("rail", "railway=rail,light_rail,subway,narrow_gauge,funicular", coarsest=128),
    Layer("tram", "railway=tram", widest_map=120_000, coarsest=4),
    WATER,
    Layer("river", "waterway=river,canal"),
    Layer("stream", "waterway=stream", widest_map=40_000, coarsest=2),
    Layer("building", "building", True, widest_map=25_000, coarsest=1),
    Layer("wood", "natural=wood landuse=forest", True, widest_map=120_000),
    Layer(
        "park",
        "leisure=park,garden,pitch,golf_course natural=scrub,heath,grassland"
        " landuse=grass,meadow,cemetery,allotments,recreation_ground,village_green",
        True,
        widest_map=120_000,
    ),
)
TAGS = tuple(tag for layer in LAYERS for tag in layer.tags.split())
