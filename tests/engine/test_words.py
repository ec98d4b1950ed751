import pyarrow as pa
import pytest

from nearwise_server.model.query import Preference, Query
from nearwise_server.search.search import Search
from nearwise_server.text.analyzer import feature_words, query_words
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
}


@pytest.mark.parametrize(("text", "words"), CASES.items())
def test_words(text, words):
    assert feature_words(text) == words.split()


def test_columns_are_analysed_as_single_texts_are():
    texts = [*CASES, "", "  Plain WORDS\tand\u00a0more  "]
    tokens, words, vocabulary = analyse(pa.array(texts, pa.large_string()))
    for row, text in enumerate(texts):
        found = [
            vocabulary[word].as_py()
            for token in tokens.values[tokens.starts[row] : tokens.starts[row + 1]]
            for word in words.values[words.starts[token] : words.starts[token + 1]]
        ]
        assert found == feature_words(text)


def test_queries_use_pairs_unless_the_run_is_one_character():
    assert list(query_words("咖啡館 茶 Cafés, cafe")) == ["咖啡", "啡馆", "茶", "cafe"]


def places(*features):
    rows = [{"id": str(n), "x": 0.0, "y": 0.0} | row for n, row in enumerate(features)]
    return snapshot_of(rows[:1], rows)


def test_unknown_keywords_are_reported_as_typed_and_left_out():
    snapshot = places({"text": "coffee"}, {"text": "coffee cake"}, {"text": "toffee"})
    query = Query([Preference("Cofees, coffee Zzz")])
    assert Search(snapshot, query).unknown_keywords == ["Cofees", "Zzz"]
    assert run(snapshot, query).hits[0].score == 1
    features = snapshot.collection("features")
    assert (features.suggest("Cofees"), features.suggest("Zzz")) == ("coffee", None)
    assert features.common_words(2) == [("coffee", 2), ("cake", 1)]


@pytest.mark.parametrize(("shops", "relevance"), [(9, 0.25), (10, 1)])
def test_a_word_in_the_name_counts_fully_only_for_a_brand(shops, relevance):
    snapshot = places(*[{"name": "Subway"}] * shops, {"text": "subway", "x": 90.0})
    assert run(snapshot, Query([Preference("subway")])).hits[0].matches[0].relevance == relevance


@pytest.mark.parametrize("pair", ["\u0316\u0301", "\u0301\u00ad\u0316", "\u0301\uff9e"])
def test_a_run_of_marks_is_cut_before_it_is_normalised(pair):
    assert feature_words(f"क{pair * 30_000} tea") == feature_words(f"क{pair * 15} tea")


def test_long_texts_and_many_tokens_lose_no_word():
    for shift in range(7):
        assert feature_words("," * shift + "cafe\u0301s," * 2000) == ["cafe"] * 2000
    tokens = [f"é{number},x" for number in range(9000)]
    _, words, vocabulary = analyse(pa.array([" ".join(tokens)], pa.large_string()))
    assert vocabulary.take(words.values).to_pylist() == feature_words(" ".join(tokens))
