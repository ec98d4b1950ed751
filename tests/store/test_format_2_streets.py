"""Every later version must open this store whole. Never write the fixture again.

It was made by `python -m tests.store.test_format_2_streets FOLDER`.
"""

import shutil
import sys
from pathlib import Path

import pytest

from nearwise_server.model.errors import Reason
from nearwise_server.model.streets import Streets
from nearwise_server.store import log, open_store
from tests.store.samples import refused, sql
from tests.street_maps import BLOCK, street

STREETS = Streets(street(-0.001, 0, 0.002, lat=0).table.set_column(6, "on_ground", [[True, False]]))


@pytest.fixture
def copy(tmp_path):
    return str(shutil.copytree(Path(__file__).with_name("format-2-streets"), tmp_path / "store"))


def test_streets_are_exported_and_served_whole(copy, follow):
    with open_store(copy, create=False) as store:
        assert store.read_rows("city").table.to_pydict() == {
            **{"from_node": [0, 1], "from_lon": [-0.001, 0], "from_lat": [0, 0]},
            **{"to_node": [1, 2], "to_lon": [0, 0.002], "to_lat": [0, 0]},
            "on_ground": [True, False],
        }
    assert follow(copy).live.snapshot.streets["city"].metres == pytest.approx(3 * BLOCK)


def test_a_version_that_knows_only_format_1_refuses_them(copy, monkeypatch):
    monkeypatch.setattr(log, "FORMAT", 1)
    with refused(Reason.STORE_UNREADABLE, "has format 2.*upgrade Nearwise"):
        open_store(copy, create=False)


def test_a_store_keeps_format_1_until_it_is_given_streets(filled, store):
    assert sql(filled, "SELECT format FROM nearwise_store") == [(1,)]
    store.import_rows("city", STREETS, replace=False)
    assert sql(filled, "SELECT format FROM nearwise_store") == [(2,)]


if __name__ == "__main__":
    with open_store(sys.argv[1], create=True) as new_store:
        new_store.import_rows("city", STREETS, replace=False)
