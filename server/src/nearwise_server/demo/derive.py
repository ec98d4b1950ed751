"""Make the demo files again: `python -m nearwise_server.demo.derive helsinki.osm.pbf`."""

import sys
from collections.abc import Collection
from pathlib import Path

from nearwise_server.demo import FEATURES, OBJECTS
from nearwise_server.ingest import read_rows, write_rows
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.rows import Kind, Rows


def derive(extract: Path, kind: Kind, attributes: Collection[str], target: Path) -> None:
    """Each shape becomes a point on it, so that the demo runs without the geo extra."""
    rows, summary = read_rows(extract, kind)
    core = {name: rows.table[name] for name in ("id", "name", "x", "y", "text", "other_names")}
    kept = {name: rows.attribute(name) for name in attributes if name in rows.attribute_types}
    write_rows(Rows.from_columns(kind, False, core, kept), target)
    print(summary, file=sys.stderr)


if __name__ == "__main__":
    derive(Path(sys.argv[1]), Kind.OBJECTS, ["stars", "addr:street", "wheelchair"], OBJECTS)
    derive(Path(sys.argv[1]), Kind.FEATURES, sorted(load_table().tag_keys | {"brand"}), FEATURES)
