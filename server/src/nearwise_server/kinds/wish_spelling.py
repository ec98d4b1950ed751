"""What an unknown word was meant to be. A wrong guess is worse than none, so these are strict."""

from collections.abc import Iterable, Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

from nearwise_server.kinds.vocabulary import KindTable, kind_token
from nearwise_server.kinds.wish_terms import Keyword, Lexicon

# The letters that a word needs for one edit and for two. Within a phrase, one edit needs fewer.
_ONE_EDIT, _TWO_EDITS, _ONE_EDIT_IN_PHRASE = 5, 9, 4
_LONGEST_WORD = 40
# Of two words in the data that are as near, one must be this many times commoner.
_CLEAR_LEAD = 10
_LEAST_MODIFIER = 3


def within_edits(word: str, candidates: Iterable[str], edits: int) -> list[str]:
    """An edit adds, drops or changes a letter, or swaps two that are side by side."""
    found = process.extract(word, candidates, scorer=OSA.distance, score_cutoff=edits, limit=None)
    return [candidate for candidate, *_ in found]


def may_be_repaired(word: str) -> bool:
    return _ONE_EDIT_IN_PHRASE <= len(word) <= _LONGEST_WORD and word.isalpha()


def respelt(
    forms: Sequence[str],
    before: Sequence[str],
    after: Sequence[str],
    table: KindTable,
    data: Lexicon,
) -> str | None:
    """`forms` are the word with and without a plural's ending, between the words around it."""
    letters = max(map(len, forms))
    edits = (letters >= _ONE_EDIT) + (letters >= _TWO_EDITS)
    keys = list(table.phrases)
    for left, right in _contexts(before, after):
        kinds = _completions(forms, left, right, max(edits, 1), keys, table)
        if word := _best_kind(_nearest(forms, kinds), kinds, data):
            return word
    if not edits:
        return None
    kinds = _completions(forms, "", "", edits, keys, table)
    words = {word for form in forms for word in data.spelt_like(form, edits) if word.isalpha()}
    nearest = _nearest(forms, words.union(kinds).difference(map(_stem, forms)))
    if of_kinds := [word for word in nearest if word in kinds]:
        return _best_kind(of_kinds, kinds, data)
    counts = sorted((data.places((Keyword((word,)),)), word) for word in nearest)
    is_clear = len(counts) == 1 or (counts and counts[-1][0] >= _CLEAR_LEAD * counts[-2][0])
    return counts[-1][1] if is_clear else None


def compound_head(word: str, table: KindTable) -> str | None:
    """The longest phrase that a German compound ends in, as "Waldorfschule" does in "schule"."""
    heads = tuple(table.compound_heads)
    endings = (word[start:] for start in range(_LEAST_MODIFIER, len(word)))
    return next((each for each in endings if each in table.phrases and each.endswith(heads)), None)


def _stem(word: str) -> str:
    """A short word with a new last letter is mostly another word, as "parka" is."""
    return word[:-1] if len(word) == _ONE_EDIT and word[-1] != word[-2] else ""


def _contexts(before: Sequence[str], after: Sequence[str]) -> list[tuple[str, str]]:
    """Up to two words on either side, with which the word could make a phrase. Longest first."""
    lefts = {"", "".join(before[-1:]), "".join(before[-2:])}
    rights = {"", "".join(after[:1]), "".join(after[:2])}
    pairs = [(left, right) for left in lefts for right in rights if left or right]
    return sorted(pairs, key=lambda pair: (-len("".join(pair)), pair))


def _completions(
    forms: Sequence[str], left: str, right: str, edits: int, keys: list[str], table: KindTable
) -> dict[str, str]:
    """The words that would make a phrase between `left` and `right`, and each one's kind."""
    return {
        key[len(left) : len(key) - len(right)]: table.phrases[key]
        for form in forms
        for key in within_edits(left + form + right, keys, edits)
        # People seldom mistype a first letter, and many words differ only there.
        if key.startswith(left + form[0]) and key.endswith(right)
    }


def _nearest(forms: Sequence[str], words: Iterable[str]) -> list[str]:
    edits = {word: min(OSA.distance(form, word) for form in forms) for word in words}
    least = min(edits.values(), default=0)
    return sorted(word for word in edits if edits[word] == least)


def _best_kind(words: list[str], kinds: dict[str, str], data: Lexicon) -> str | None:
    """One of the words, if they all name one kind, or only one kind that is here."""
    here = [word for word in words if data.places((Keyword((kind_token(kinds[word]),)),))]
    words = here or words
    return words[0] if len({kinds[word] for word in words}) == 1 else None
