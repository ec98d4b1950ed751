"""Scripts whose words are not parted by spaces. They are indexed as units and pairs of units."""

from functools import cache
from itertools import pairwise
from typing import Any

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー〆\p{Hangul}[[\p{Thai}\p{Lao}]&&[\p{L}\p{M}]]"
# A Thai or Lao letter says too little alone, so it takes the vowels and marks written around it.
CLUSTER = r"[เ-ไເ-ໄ]?[ก-ฮກ-ຮ][\p{M}ะาำๅະາຳ]{0,4}"

_units = regex.compile(f"{CLUSTER}|.")


def units(run: str) -> list[str]:
    return [_simplified(unit) if len(unit) == 1 else unit for unit in _units.findall(run)]


def pairs(units: list[str]) -> list[str]:
    return [first + second for first, second in pairwise(units)]


@cache
def _simplified(character: str) -> str:
    # One at a time: conversion in context could spell a query and a text differently.
    return str(_converter().convert(character))


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")
