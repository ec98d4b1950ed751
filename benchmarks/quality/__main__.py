"""Asks each wish in each city that has such a place, and judges the ranking by the tags.

Right: 8 of the top 10 are explained by a place with a right tag, and the whole ranking has a rank
correlation of 0.8 with the distance to the nearest such place. Wrong: fewer than 5 are.
"""

import argparse
import csv
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.stats import spearmanr

from benchmarks.harness import print_table
from benchmarks.quality.cities import City, berlin, from_extract
from nearwise_server import Engine

VERDICTS = ("right", "partly", "nothing", "wrong")


def judge(city: City, engine: Engine, wish: dict[str, str], **options: object) -> str | None:
    """None where the city has no such place."""
    right = [place for place in city.having(wish["truth"]) if place in city.shapes]
    if wish["truth"] and not right:
        return None
    hits = list(engine.search(wish["wish"], k=None, **options))
    if not wish["truth"]:
        return "nonsense ranked" if hits else "nonsense refused"
    if not hits:
        return "nothing"
    acceptable = set(city.having(f"{wish['truth']}|{wish['also_ok']}"))
    explained = sum(hit.matches[0].feature_id in acceptable for hit in hits[:10])
    if explained < 5:
        return "wrong"
    # Places that are also acceptable may be counted, or not.
    ranked = [int(hit.id) - 1 for hit in hits]
    correlation = max(
        spearmanr(np.arange(len(hits)), city.distances(places)[ranked]).statistic
        for places in (right, [place for place in acceptable if place in city.shapes])
    )
    return "right" if explained >= 8 and correlation >= 0.8 else "partly"


def _shares(name: str, counts: Counter[str]) -> list[object]:
    asked = sum(counts[verdict] for verdict in VERDICTS)
    nonsense = counts["nonsense ranked"] + counts["nonsense refused"]
    shares = [f"{counts[verdict] / asked:.1%}" for verdict in VERDICTS]
    return [name, asked, *shares, f"{counts['nonsense ranked']} of {nonsense}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", type=Path, help="with .osm.pbf files, and Berlin's two CSV files")
    parser.add_argument("--wishes", type=Path, default=Path(__file__).with_name("practice.csv"))
    parser.add_argument("--literal", action="store_true", help="ask for plain words, to compare")
    parser.add_argument("--misses", action="store_true", help="list what was not right")
    arguments = parser.parse_args()
    with arguments.wishes.open(encoding="utf-8") as file:
        wishes = list(csv.DictReader(file))
    cities = [
        *map(from_extract, sorted(arguments.folder.glob("*.osm.pbf"))),
        berlin(arguments.folder),
    ]
    options, counts = {"literal": True} if arguments.literal else {}, {}
    for city in cities:
        homes = pa.table({"lon": city.homes[:, 0], "lat": city.homes[:, 1]})
        with warnings.catch_warnings(action="ignore"):
            engine = Engine(homes, city.features)
        verdicts = [judge(city, engine, wish, **options) for wish in wishes]
        counts[city.name] = Counter(verdicts)
        for wish, verdict in zip(wishes, verdicts, strict=True):
            if arguments.misses and verdict in (*VERDICTS[1:], "nonsense ranked"):
                print(f"{city.name}: {wish['wish']}: {verdict}")
    counts["all"] = sum(counts.values(), Counter())
    header = ["city", "wishes", *VERDICTS, "nonsense ranked"]
    print_table(arguments.wishes.name, header, [_shares(*each) for each in counts.items()])


if __name__ == "__main__":
    main()
