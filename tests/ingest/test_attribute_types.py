import pytest


@pytest.fixture
def column(load):
    def column(cells, separator=",", lat="1.5", title="v", **options):
        lines = [["lat", "lon", title], *([lat, "2", f'"{cell}"'] for cell in cells)]
        read = load("\n".join(map(separator.join, lines)), **options)
        return read.attributes["v"], " ".join(read.summary.notes)

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2.5", "", "1e-05", ".5"], [1, -2.5, None, 1e-5, 0.5]),
        (["$1,200.00", "$85.00", "N/A"], [1200, 85, None]),
        (["95%", "100 %"], [95, 100]),
        (["t", "f", ""], [True, False, None]),
        (["TRUE", "false"], [True, False]),
    ],
)
def test_numbers_and_booleans(column, cells, expected):
    values, notes = column(cells)
    assert (values, notes) == (expected, "")
    assert isinstance(values[0], bool) == isinstance(expected[0], bool)


@pytest.mark.parametrize(
    "cells",
    [
        ["0870", "1234"],
        ["1234567890123456789", "1"],
        ["+358401234567"],
        ["12E3", "5"],
        ["1,2", "3"],
        ["$5", "€5"],
        ["NA", "DE"],
        ["m", "f"],
        ["inf", "1"],
        ["2024-01-02"],
    ],
)
def test_what_a_number_would_damage_stays_text(column, cells):
    assert column(cells)[0] == cells


def test_one_odd_value_is_named(column):
    values, notes = column(["50", "60", "ask"])
    assert values == ["50", "60", "ask"]
    assert "'ask'" in notes


def test_an_ambiguous_number_follows_the_coordinates_and_says_so(column):
    assert column(["1.234"]) == ([1.234], "")
    values, notes = column(["1.234"], ";", lat="1,5")
    assert values == [1234]
    assert "--decimal '.'" in notes
    assert column(["1.234"], ";", lat="1,5", decimal=".") == ([1.234], "")
    assert column(["1.234,5", "7"], ";") == ([1234.5, 7], "")


def test_a_header_may_declare_the_type(column, refusal):
    assert column(["10115"], title="v [text]")[0] == ["10115"]
    assert "'v [number]'" in refusal("lat,lon,v [number]\n1,2,x\n")
