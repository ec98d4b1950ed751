import shutil

import osmium
import pandas as pd

from nearwise_server import demo
from tests.client.support import ROOT, code_blocks


def write_city(path):
    """A supermarket, a playground, and two buildings, 111 m and 1.1 km north of them.

    The only street swings 700 m east on its way north.
    """
    places = {"shop": "supermarket", "leisure": "playground"}.items()
    rows = [(0, *tag) for tag in places] + [(north, "building", "yes") for north in (0.001, 0.01)]
    with osmium.SimpleWriter(path) as writer:
        for number, (north, key, value) in enumerate(rows, 1):
            node = osmium.osm.mutable.Node(id=number, location=(6, 50 + north), tags={key: value})
            writer.add_node(node)
        writer.add_node(osmium.osm.mutable.Node(id=5, location=(6.01, 50.0005)))
        writer.add_way(osmium.osm.mutable.Way(id=1, nodes=[1, 5, 3, 4], tags={"highway": "path"}))


def test_each_example_runs_and_the_first_prints_what_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for path in demo.OBJECTS, demo.FEATURES:
        shutil.copy(path, tmp_path)
    write_city("city.osm.pbf")
    names, printed = {}, []
    for block in code_blocks("notebooks.md", "python"):
        with pd.option_context("display.width", 200, "display.max_columns", 20):
            exec(block, names)
        printed.append(capsys.readouterr().out)
        assert bool(printed[-1]) == ("print(" in block), block
    assert printed[0] in (ROOT / "docs/notebooks.md").read_text()
    assert printed[1] == "50% of 2 have a supermarket in 400 m\n"
    assert printed[2] == "0% have a supermarket within a walk of 400 m\n"
    assert len(pd.read_parquet("scores")) == 27
