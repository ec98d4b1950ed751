from random import Random

import pyarrow as pa
import pytest

from nearwise_server.model.query import Preference, Query
from nearwise_server.search.search import Search
from nearwise_server.text.analyzer import feature_words, query_words, wish_words
from nearwise_server.text.bulk import analyse
from tests.engine.running import run, snapshot_of

CASES = {
    "Café CAFÉ cafe\u0301 ＣＡＦＥ": "cafe cafe cafe cafe",
    "fast_food;bar/pub t12x": "fast food bar pub t12x",
    "McDonald's McDonald’s Rosi´s o'clock": "mcdonald mcdonald rosis oclock",
    "Straße Łódź İstanbul": "strasse lodz istanbul",
    "Καφές ёлка": "καφεσ елка",
    "किताब कताब": "किताब कताब",
    "cafes pharmacies buses churches boxes glasses": "cafe pharmacy bus church box glass",
    "movies taxis creches pies atms houses": "movie taxi creche pie atm house",
    "parking bus gas tennis news fitness 1990s": "parking bus gas tennis news fitness 1990s",
    "咖啡館": "咖 啡 馆 咖啡 啡馆",
    "ﾊﾞｰ2階": "バ ー バー 2 阶",
    "super\u00admarket ☕\ufe0f ...": "supermarket",
    "Wi-Fi fast-food 10-12 rent-a-car": "wifi wi fi fast food fastfood 10 12 rent a car",
    "H&M H & M B&Bs rock&roll Fish & Chips": "h&m h m h&m h m b&b b bs rock roll fish chip",
    "l'Orangerie dell’Arte d'hôtel y'all": "orangerie lorangerie arte dellarte hotel dhotel yall",
    "Baeckerei Bäckerei Buero Haeuser Sœur": "backerei backerei buro hauser soeur",
    "blue shoes poet guest fuel duet queen": "blue shoe poet guest fuel duet queen",
    "baguette Portuguese rescued bluetooth": "baguette portuguese rescued bluetooth",
    "Bauer Michael escuela paella aéroport": "bauer michael escuela paella aeroport",
    "ร้านกาแฟ 약국": "ร้า น กา แฟ ร้าน นกา กาแฟ 약 국 약국",
}


@pytest.mark.parametrize(("text", "words"), CASES.items())
def test_words(text, words):
    assert feature_words(text) == words.split()


def in_bulk(texts):
    tokens, words, vocabulary, _ = analyse(pa.array(texts, pa.large_string()))
    return [
        [
            vocabulary[word].as_py()
            for token in tokens.values[tokens.starts[row] : tokens.starts[row + 1]]
            for word in words.values[words.starts[token] : words.starts[token + 1]]
        ]
        for row in range(len(texts))
    ]


def test_columns_are_analysed_as_single_texts_are():
    texts = [*CASES, "", "  Plain WORDS\tand\u00a0more  "]
    assert in_bulk(texts) == [feature_words(text) for text in texts]


def test_queries_use_pairs_unless_the_run_is_one_character():
    assert list(query_words("咖啡館 茶 Cafés, cafe")) == ["咖啡", "啡馆", "茶", "cafe"]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("wifi", "free Wi-Fi"),
        ("wi-fi", "wifi"),
        ("wi fi", "Wi\N{NON-BREAKING HYPHEN}Fi"),
        ("e-bikes", "ebike"),
        ("fast-food", "fast_food"),
        ("7eleven", "7-Eleven"),
        ("H&M", "H & M Home"),
        ("h & m", "H&M"),
        ("ecole", "L'école du Parc"),
        ("loreal", "L’Oréal"),
        ("l'hôpital", "Hopital Nord"),
        ("Müller", "Mueller"),
        ("Mueller", "Müller"),
        ("Berghuette", "Berghütte"),
        ("Goerlitz", "Görlitz"),
        ("Diaet", "Diät"),
        ("boeuf", "Bœuf"),
        ("smoerrebroed", "Smørrebrød"),
        ("약국", "햇살약국"),
        ("초등학교", "한빛초등학교"),
        ("โรงพยาบาล", "โรงพยาบาลริมน้ำ"),
        ("น้ำ", "โรงพยาบาลริมน้ำ"),
        ("الامل", "مطعم الأمل"),
        ("مطعم", "مَطْعَم"),
        ("صيدليه", "صيدليـــة"),
        ("קפה", "בֵּית קָפֶה"),
    ],
)
def test_another_spelling_is_found(query, text):
    assert set() < set(query_words(query)) <= set(feature_words(text))


@pytest.mark.parametrize(
    ("query", "text"),
    [("H&M", "M&S"), ("H & M", "M & S"), ("wi-fi", "Hi-Fi"), ("poet", "pot"), ("guest", "gust")],
)
def test_another_word_is_not_found(query, text):
    assert not set(query_words(query)) & set(feature_words(text))


def test_a_wish_keeps_its_order_repeats_and_spelling():
    words, typed = zip(*wish_words("Cafés, cafe Wi-Fi H&M l'École Fast-Food 咖啡館"), strict=True)
    assert " ".join(words) == "cafe cafe wifi h&m ecole fast food 咖 啡 馆"
    assert " ".join(typed) == "Cafés cafe Wi-Fi H&M l'École Fast Food 咖 啡 館"


def test_any_text_has_the_words_that_ask_for_it():
    pieces = [*"-&'’ aelsdH1üกเา약館\u0301\u00ad", " & ", "ue", "dell"]
    random = Random(0)
    texts = ["".join(random.choices(pieces, k=10)) for _ in range(3000)]
    for text in texts:
        asked = {*query_words(text), *(word for word, _ in wish_words(text))}
        assert asked <= set(feature_words(text))
    assert in_bulk(texts) == [feature_words(text) for text in texts]


def places(*features):
    rows = [{"id": str(n), "x": 0.0, "y": 0.0} | row for n, row in enumerate(features)]
    return snapshot_of(rows[:1], rows)


def test_unknown_keywords_are_reported_as_typed_and_left_out():
    snapshot = places({"text": "coffee"}, {"text": "coffee cake"}, {"text": "toffee"})
    query = Query([Preference("Cofees, coffee Zzz", literal=True)])
    assert Search(snapshot, query).unknown_keywords == ["Cofees", "Zzz"]
    assert run(snapshot, query).hits[0].score == 1
    features = snapshot.collection("features")
    assert (features.suggest("Cofees"), features.suggest("Zzz")) == ("coffee", None)
    assert features.common_words(2) == [("coffee", 2), ("cake", 1)]


@pytest.mark.parametrize(("shops", "relevance"), [(9, 0.25), (10, 1)])
def test_a_word_in_the_name_counts_fully_only_for_a_brand(shops, relevance):
    snapshot = places(*[{"name": "Subway"}] * shops, {"text": "subway", "x": 90.0})
    query = Query([Preference("subway", literal=True)])
    assert run(snapshot, query).hits[0].matches[0].relevance == relevance


@pytest.mark.parametrize("pair", ["\u0316\u0301", "\u0301\u00ad\u0316", "\u0301\uff9e"])
def test_a_run_of_marks_is_cut_before_it_is_normalised(pair):
    assert feature_words(f"क{pair * 30_000} tea") == feature_words(f"क{pair * 15} tea")


def test_long_texts_and_many_tokens_lose_no_word():
    for shift in range(7):
        assert feature_words("," * shift + "cafe\u0301s," * 2000) == ["cafe"] * 2000
    tokens = [f"é{number},x" for number in range(9000)]
    _, words, vocabulary, _ = analyse(pa.array([" ".join(tokens)], pa.large_string()))
    assert vocabulary.take(words.values).to_pylist() == feature_words(" ".join(tokens))
