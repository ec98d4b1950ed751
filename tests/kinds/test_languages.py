"""The other languages of the built-in table agree with English and with each other."""

import tomllib
from pathlib import Path

import pytest

from nearwise_server.kinds import vocabulary
from nearwise_server.kinds.vocabulary import key_of, load_table

FOLDER = Path(vocabulary.__file__).with_name("table") / "languages"
EVERYDAY = {
    "de": ("Baeckerei", "Apotheken", "Hauptbahnhof", "Grundschule"),
    "fr": ("boulangeries", "pharmacie", "gare", "l'école primaire"),
    "es": ("panaderia", "farmacias", "estación de tren", "escuela primaria"),
    "it": ("panificio", "farmacie", "stazione ferroviaria", "scuola elementare"),
    "pt": ("padaria", "farmácia", "estação de comboios", "escola primária"),
    "nl": ("bakkerij", "apotheek", "treinstation", "basisschool"),
    "fi": ("leipomo", "apteekki", "rautatieasema", "ala-aste"),
    "ja": ("パン屋", "薬局", "駅", "小学校"),
    "zh": ("麵包店", "藥店", "火車站", "小学"),
}


def kind_of(phrase):
    return load_table().phrases.get(key_of(phrase))


@pytest.mark.parametrize("language", EVERYDAY)
def test_everyday_words_name_their_kinds(language):
    kinds = list(map(kind_of, EVERYDAY[language]))
    assert kinds == ["bakery", "pharmacy", "train_station", "primary_school"]


@pytest.mark.parametrize("language", EVERYDAY)
def test_no_phrase_is_lost_to_another_kind_or_to_filler(language):
    table = load_table()
    sections = tomllib.loads((FOLDER / f"{language}.toml").read_text(encoding="utf-8"))
    meanings = [
        (phrase, kind)
        for kind, section in sections.items()
        for phrase in section.get("phrases", ())
    ]
    assert len(meanings) > 500
    assert [phrase for phrase, kind in meanings if kind_of(phrase) != kind] == []
    assert not {key_of(phrase) for phrase, _ in meanings} & (table.fillers | table.ors)


@pytest.mark.parametrize(
    "word", ["bare", "manger", "taller", "veto", "fur", "pour", "MIT", "Montana", "山", "宿"]
)
def test_english_words_and_parts_of_place_names_are_left_alone(word):
    table = load_table()
    assert key_of(word) not in table.phrases.keys() | table.fillers | table.ors


def test_the_chinese_and_japanese_aliases_name_kinds_too():
    added = [word for rule in load_table().aliases for word in rule.rpartition(">")[2].split(",")]
    foreign = [word for word in added if not word.isascii()]
    assert len(foreign) > 70
    assert [word for word in foreign if not kind_of(word)] == []
