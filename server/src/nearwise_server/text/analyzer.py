"""The one analyser that serves features and queries.

A feature has every word that a query for its text asks for, and the other forms of joined words.
"""

import re

import regex

from nearwise_server.text.folding import APOSTROPHES, IGNORED, fold
from nearwise_server.text.plurals import singular
from nearwise_server.text.umlauts import without_umlauts
from nearwise_server.text.unspaced import CLUSTER, UNSPACED, pairs, units

# "H & M" is "H&M". Arrow reads this too.
SPACED_INITIALS = r"\b([A-Za-z]) & ([A-Za-z])\b"

_LETTER = r"\p{L}\p{M}\p{Nd}"
_SPACED = f"[[{_LETTER}]--[{UNSPACED}]]"
_TYPED = f"[{_SPACED}{APOSTROPHES}{IGNORED}]"
_ELIDED = "l|d|qu|un|all|dall|dell|nell|sull"

_spaced_initials = re.compile(SPACED_INITIALS, re.ASCII)
_idle_apostrophes = regex.compile(f"'(?![aeiouyh])|(?<!(?<![{_LETTER}'])(?:{_ELIDED}))'")
# A run of an unspaced script, or a word and any that are joined to it.
_runs = regex.compile(f"([{UNSPACED}]+)|({_SPACED}+)((?:[-&']{_SPACED}+)*)", regex.V1)
_initials_or_part = regex.compile(r"(?<![^-])[^-&']{1,2}&[^-&']{1,2}(?![^-])|[^-&]+")
_typed_chains = regex.compile(f"{_TYPED}+(?:[-‐‑&＆]{_TYPED}+)*", regex.V1)
_typed_parts = regex.compile(f"{CLUSTER}|[{UNSPACED}][\\p{{M}}ﾞﾟ]*|{_TYPED}+", regex.V1)


def feature_words(text: str) -> list[str]:
    """The words of a name or text, with repeats."""
    words = []
    for run in _runs.finditer(_folded(_close_initials(text))):
        unspaced, first, rest = run.groups()
        if unspaced:
            singles = units(unspaced)
            words += singles + pairs(singles)
        elif rest:
            asked, others = _forms(first + rest)
            words += map(_word, asked + others)
        else:
            words.append(_word(first))
    return words


def query_words(keywords: str) -> dict[str, str]:
    """Each distinct word of a query, with the spelling under which to report it."""
    words: dict[str, str] = {}
    for token in _close_initials(keywords).split():
        if token.isascii() and token.isalnum():
            words.setdefault(_word(token.lower()), token)
        else:
            for word, typed in _token_words(token, in_pairs=True):
                words.setdefault(word, typed)
    return words


def wish_words(text: str) -> list[tuple[str, str]]:
    """Every word in order, analysed and as typed. Unspaced scripts come as single units."""
    words = []
    for token in _close_initials(text).split():
        if token.isascii() and token.isalnum():
            words.append((_word(token.lower()), token))
        else:
            words += _token_words(token, in_pairs=False)
    return words


def _token_words(token: str, in_pairs: bool) -> list[tuple[str, str]]:
    found = []
    for unspaced, first, rest in _runs.findall(_folded(token)):
        if unspaced:
            singles = units(unspaced)
            found += [(unit, unit) for unit in (in_pairs and pairs(singles)) or singles]
        else:
            asked = _forms(first + rest)[0] if rest else [first]
            found += [(_word(form), form) for form in asked]
    # Folding can change how many words there are, and then the folded spelling has to do.
    for pattern in (_typed_parts, _typed_chains):
        typed = pattern.findall(token)
        if len(typed) == len(found):
            return [(word, spelling) for (word, _), spelling in zip(found, typed, strict=True)]
    return found


def _forms(chain: str) -> tuple[list[str], list[str]]:
    """What a query asks for in words joined by -, & or an elision, and what else finds them."""
    asked, others = [], []
    for part in _initials_or_part.findall(chain):
        if "&" in part:
            # B&Bs are B&B, and M&S is itself.
            asked.append(part if part[-2] == "&" else part.removesuffix("s"))
            others += part.split("&")
        elif "'" in part:
            asked.append(part.rpartition("'")[2])
            others.append(part.replace("'", ""))
        else:
            asked.append(part)
    if len(asked) != 2 or "&" in chain:
        return asked, others
    left, right = asked
    if left[-1].isdigit() and right[0].isdigit():
        return asked, others
    # The halves of Wi-Fi and e-bike are no words to ask for. Those of fast-food are.
    if (left + right).isalpha() and (len(left) == 1 or len(left) == len(right) == 2):
        return [left + right], asked + others
    return asked, [*others, left + right]


def _word(folded: str) -> str:
    return without_umlauts(singular(folded)) if "e" in folded else singular(folded)


def _close_initials(text: str) -> str:
    return _spaced_initials.sub(r"\1&\2", text) if " & " in text else text


def _folded(text: str) -> str:
    """Keeps only the apostrophes of French and Italian elisions."""
    text = fold(text)
    return _idle_apostrophes.sub("", text) if "'" in text else text
