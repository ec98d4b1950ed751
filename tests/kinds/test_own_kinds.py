"""A user's file of kinds, from loading it to the index that it shapes."""

import io
import shutil

import pyarrow as pa
import pytest

from nearwise import Client, Near, NearwiseError
from nearwise_server import Engine
from nearwise_server.kinds.vocabulary import key_of, load_table
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.output.formats import write_hits
from nearwise_server.serving.server import local_server
from nearwise_server.settings import Settings
from nearwise_server.store import open_store

OWN = """
[cat_lounge]
is_a = ["cafe"]
categories = ["Moggy Rooms"]
phrases = ["purr place", "park"]
"""
HOTELS = pa.table({"lat": [1.0], "lon": [2.0]})
PLACES = pa.table({"lat": [1.0], "lon": [2.0], "category": ["moggy room"]})


@pytest.fixture
def own(tmp_path):
    path = tmp_path / "kinds.toml"
    path.write_text(OWN)
    return path


def test_a_users_kinds_join_the_table_and_their_phrases_win(own):
    table = load_table(str(own))
    assert table.phrases[key_of("Purr-Places")] == table.phrases["park"] == "cat_lounge"
    assert {"cafe", "place_to_eat"} <= table.broader("cat_lounge")
    assert load_table().phrases["park"] == "park"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[a", "not TOML"),
        (b"\xff", "UTF-8"),
        (b'phrases = ["a"]', "heading"),
        (b'["Cat Lounge"]', "heading"),
        (b'[a]\nphrase = ["a"]', "it may have is_a"),
        (b'[a]\nphrases = "a"', "a list of texts"),
        (b'[a]\nfacility = "yes"', "true or false"),
        (b'[a]\nis_a = ["nowhere"]', "'nowhere', which is not a kind"),
        (b'[place_to_eat]\nis_a = ["cafe"]', "circle"),
        (b'[a]\ntags = ["shop"]', "like 'shop=tea'"),
        (b'[a]\ntags = ["shop!=tea"]', "like 'shop=tea'"),
        (b'[a]\nphrases = ["x y"]\n[b]\nphrases = ["XY"]', "one kind"),
        (b'[a]\nphrases = ["?"]', "no word"),
    ],
)
def test_a_bad_file_is_refused_by_name(own, content, complaint):
    own.write_bytes(content)
    with pytest.raises(UserError, match=complaint) as caught:
        load_table(str(own))
    assert str(own) in str(caught.value)


@pytest.mark.filterwarnings("ignore:.*being built again")
def test_a_saved_engine_keeps_its_kinds(own, tmp_path):
    Engine(HOTELS, PLACES, kinds=own).save(tmp_path / "saved")
    own.unlink()
    mapped = Engine.open(tmp_path / "saved").collections()[0]
    shutil.rmtree(tmp_path / "saved" / "index")
    rebuilt = Engine.open(tmp_path / "saved").collections()[0]
    assert mapped.kinds == rebuilt.kinds == {"cafe": 1, "cat_lounge": 1, "place_to_eat": 1}
    with pytest.raises(NearwiseError, match="readable"):
        Engine(HOTELS, PLACES, kinds=own)


def test_a_stores_index_follows_the_table(own, tmp_path):
    store, core = str(tmp_path / "store"), {"id": ["a"], "x": [2.0], "y": [1.0]}
    with open_store(store, create=True) as opened:
        rows = Rows.from_columns(Kind.FEATURES, False, core | {"text": ["moggy room"]})
        opened.import_rows("places", rows, replace=False)

    def lounges(kinds):
        settings = Settings(store=store, kinds=kinds)
        with local_server(settings=settings) as server, Client(server.address) as client:
            client.upsert("places", [{"id": "b", "lat": 1, "lon": 2, "text": "Moggy Room"}])
            return client.collections()[0].kinds.get("cat_lounge", 0)

    assert [lounges(""), lounges(str(own)), lounges("")] == [0, 2, 0]


def test_an_unnamed_place_is_shown_by_its_kind(own):
    engine = Engine(HOTELS, PLACES, kinds=own)
    [hit] = engine.search([Near("moggy")])
    assert (hit.matches[0].name, hit.matches[0].kind) == ("", "cat_lounge")
    shown = io.StringIO()
    write_hits((run for run, _ in engine.search([Near("moggy")]).runs()), "table", shown)
    assert "cat lounge (0 m)" in shown.getvalue()
