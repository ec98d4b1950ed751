"""The built-in table agrees with itself, and its English means what people mean."""

import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from nearwise_server.kinds import vocabulary
from nearwise_server.kinds.vocabulary import key_of, load_table

ENGLISH_FILES = sorted(Path(vocabulary.__file__).with_name("table").glob("*.toml"))


def english_meanings() -> dict[str, set[str]]:
    meanings = defaultdict(set)
    for path in ENGLISH_FILES:
        for kind_id, section in tomllib.loads(path.read_text(encoding="utf-8")).items():
            for phrase in section.get("phrases", ()):
                meanings[key_of(phrase)].add(kind_id)
    return meanings


def test_an_english_phrase_names_one_kind():
    meanings = english_meanings()
    assert len(meanings) > 5000
    assert {key: kinds for key, kinds in meanings.items() if len(kinds) > 1} == {}


def test_no_english_phrase_is_filler():
    assert english_meanings().keys() & (load_table().fillers | load_table().ors) == set()


def test_every_kind_can_be_asked_for_in_english():
    assert set().union(*english_meanings().values()) == load_table().definitions.keys()


def test_every_kind_has_tags_or_narrower_kinds():
    # Loading refuses a circle, and a parent that does not exist.
    table = load_table()
    parents = set().union(*map(table.broader, table.definitions))
    assert {name for name, kind in table.definitions.items() if not kind.tags} <= parents


@pytest.mark.parametrize(
    ("narrow", "broad", "within"),
    [
        ("sushi", "restaurant", True),
        ("ramen", "place to eat", True),
        ("pub", "bar", True),
        ("subway entrance", "public transport", True),
        ("primary school", "school", True),
        ("bakery", "shop", True),
        ("driving school", "school", False),
        ("bicycle stand", "parking", False),
        ("post office", "office", False),
        ("fire station", "station", False),
        ("car park", "park", False),
        ("beer garden", "garden", False),
        ("food bank", "bank", False),
        ("animal hospital", "hospital", False),
    ],
)
def test_a_kind_is_whole(narrow, broad, within):
    table = load_table()
    kind = table.phrases[key_of(narrow)]
    assert (table.phrases[key_of(broad)] in {kind, *table.broader(kind)}) is within
