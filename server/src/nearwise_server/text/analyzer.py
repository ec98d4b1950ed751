"""The one analyser that serves features and queries."""

from functools import cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import regex

from nearwise_server.text.plurals import singular

# Apostrophes, and invisible characters other than the zero-width space that parts Thai words.
_DROPPED = r"'’‘ʼ`´＇[\p{Default_Ignorable_Code_Point}--\u200b]"
_LETTER = r"\p{L}\p{M}\p{Nd}"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー〆"

_dropped = regex.compile(f"[{_DROPPED}]", regex.V1)
_accents = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{M}+")
_runs = regex.compile(f"([{_UNSPACED}]+)|([[{_LETTER}]--[{_UNSPACED}]]+)", regex.V1)
_typed_word = regex.compile(f"[{_LETTER}{_DROPPED}]+", regex.V1)
# Normalising takes quadratic time in a run of marks. No language needs over 30 (Unicode's UAX 15).
_MARK = r"[\p{M}\uff9e\uff9f]"
_excess_marks = regex.compile(f"({_MARK}{{30}}){_MARK}+")
# Normalising keeps the GIL, so a long text goes in pieces. No letter is parted from its marks.
_PIECE_CHARACTERS = 4096
_JOINING = r"[\p{M}\uff9e\uff9f\u1160-\u11ff\u3130-\u318f\uffa0-\uffdc]"
_pieces = regex.compile(f"(?s).{{1,{_PIECE_CHARACTERS}}}{_JOINING}{{0,64}}")
# Accented letters that Unicode does not decompose.
_STROKED = str.maketrans("øłđħı", "oldhi")


def feature_words(text: str) -> list[str]:
    """The words of a name or text, with repeats."""
    words = []
    for run in _runs.finditer(_fold(text)):
        unspaced, spaced = run.groups()
        words += [singular(spaced)] if spaced else _characters_and_pairs(unspaced)
    return words


def query_words(keywords: str) -> dict[str, str]:
    """Each distinct word of a query, with the spelling under which to report it."""
    words: dict[str, str] = {}
    for token in keywords.split():
        if token.isascii() and token.isalnum():
            words.setdefault(singular(token.lower()), token)
            continue
        found = []
        for unspaced, spaced in _runs.findall(_fold(token)):
            if spaced:
                found.append((singular(spaced), spaced))
            else:
                pieces = _characters_and_pairs(unspaced)
                found += [(piece, piece) for piece in pieces[len(unspaced) :] or pieces]
        typed = _typed_word.findall(token)
        for word, folded in found:
            words.setdefault(word, typed[0] if len(found) == len(typed) == 1 else folded)
    return words


def _fold(text: str) -> str:
    # Dropping comes first, because NFKC turns the acute used as an apostrophe into a space.
    text = _dropped.sub("", text)
    if text.isascii():
        return text.lower()
    text = _excess_marks.sub(r"\1", text)
    if len(text) <= _PIECE_CHARACTERS:
        return _normalised(text)
    return "".join([_normalised(piece) for piece in _pieces.findall(text)])


def _normalised(text: str) -> str:
    folded = normalize("NFKC", text).casefold()
    if folded.isascii():
        return folded
    return normalize("NFC", _accents.sub("", normalize("NFD", folded))).translate(_STROKED)


def _characters_and_pairs(run: str) -> list[str]:
    characters = [_simplified(character) for character in run]
    return characters + [a + b for a, b in pairwise(characters)]


@cache
def _simplified(character: str) -> str:
    # One at a time: conversion in context could spell a query and a text differently.
    return str(_converter().convert(character))


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")
