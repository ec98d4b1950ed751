"""Checks distances on foot against the reference, or times them beside SciPy and pandana."""

import argparse
from pathlib import Path

from benchmarks.walking.agreement import check_agreement
from benchmarks.walking.speed import compare_speed


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.walking", description=__doc__)
    parser.add_argument("suite", choices=("check", "speed"))
    parser.add_argument("extracts", type=Path, nargs="+", help="each a city's .osm.pbf")
    parser.add_argument("--sides", type=int, nargs="+", default=[1, 6], help="6 is 36 copies")
    parser.add_argument("--queries", type=int, default=60, help="for each row of a table")
    parser.add_argument("--seed", type=int, default=1, help="for the queries")
    parser.add_argument("--pandana", action="store_true", help="time it too: pip install pandana")
    arguments = parser.parse_args()
    if arguments.suite == "check":
        check_agreement(arguments.extracts)
        return
    for extract in arguments.extracts:
        for side in arguments.sides:
            compare_speed(extract, side, arguments.queries, arguments.seed, arguments.pandana)


if __name__ == "__main__":
    main()
