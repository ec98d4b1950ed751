"""Every building's walk to its nearest places, by Nearwise and by the reference."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from benchmarks.walking.cities import buildings_of, features_in
from benchmarks.walking.extract import segments_of
from benchmarks.walking.reference import Network, Walks
from nearwise import Near
from nearwise_server import Engine, Input
from nearwise_server.ingest import ReadOptions, read_rows
from nearwise_server.model.rows import Kind

TOLERANCE = 0.5
_TAGS = "shop=supermarket", "leisure=park", "amenity=school", "highway=bus_stop", "amenity=cafe"
_MANY = 3


def check_agreement(extracts: Sequence[Path]) -> None:
    rows = [(extract.name, *row) for extract in extracts for row in differences(extract)]
    header = "", "", "distances", "unreachable", "greatest difference, m", f"over {TOLERANCE} m"
    print_table("Beside SciPy's Dijkstra over every street node", header, rows)
    if any(row[-1] for row in rows):
        sys.exit("the distances differ")


def differences(extract: Path) -> Iterator[tuple[str, int, int, float, int]]:
    buildings = buildings_of(extract).table.sort_by("id")
    lon, lat = (buildings[axis].to_numpy() for axis in "xy")
    walks = Walks(Network(segments_of(extract)), lon, lat)
    inputs = {tag.partition("=")[2]: Input(extract, tag=tag) for tag in _TAGS}
    engine = Engine(Input(extract, tag="building"), inputs, streets=extract)

    def compared(name: str, wish: Near, expected: np.ndarray) -> tuple[str, int, int, float, int]:
        table = engine.search(wish, k=None, walk=True, zeros=True).to_arrow().sort_by("id")
        columns = [name for name in table.column_names if name.endswith("_distance")]
        found = np.array([table[name].fill_null(np.inf) for name in columns[: len(expected)]])
        differs = found != expected
        errors = np.abs(found[differs] - expected[differs])
        counts = expected.size, int(np.isinf(expected).sum())
        return name, *counts, float(errors.max(initial=0)), int((errors > TOLERANCE).sum())

    for name, tag in zip(inputs, _TAGS, strict=True):
        nearest = np.full((_MANY, len(lon)), np.inf)
        for feature in features_in(read_rows(extract, Kind.FEATURES, ReadOptions(tag=[tag]))[0]):
            nearest = np.sort([*nearest, walks.to(feature)], axis=0)[:_MANY]
        everything = {"features": name, "where": [("id", "!=", None)]}
        yield compared(tag, Near(**everything), nearest[:1])
        yield compared(f"{tag}, many={_MANY}", Near(**everything, many=_MANY), nearest)
    middle = {"x": float(np.median(lon)), "y": float(np.median(lat))}
    yield compared("a point", Near(lon=middle["x"], lat=middle["y"]), walks.to(middle)[None])
