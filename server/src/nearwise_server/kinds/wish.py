"""Reads a wish into terms: names, kinds, alternatives and words."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from nearwise_server.kinds.vocabulary import KindTable, kind_token
from nearwise_server.kinds.wish_choices import choose, repaired
from nearwise_server.kinds.wish_terms import Choice, How, Keyword, Lexicon, Term
from nearwise_server.kinds.wish_words import Span, Words, phrases_in, split
from nearwise_server.model.errors import invalid
from nearwise_server.model.limits import MOST_WORDS, check_size
from nearwise_server.text.analyzer import query_words

# More words than this take too long for the event loop.
_MANY_WORDS = 32
# Joined terms are reported as the least sure of them.
_SURENESS = How.UNKNOWN, How.KIND, How.NAME, How.WORD, How.SPELLING


def read_plainly(wish: str, field: str, data: Lexicon) -> list[Term]:
    words = query_words(wish)
    _check_count(wish, len(words), field)
    return [_word(word, typed, data) for word, typed in words.items()]


def read(
    wish: str, field: str, table: KindTable, data: Lexicon, kept: Sequence[Choice] | None = None
) -> tuple[list[Term], list[Choice]]:
    """Given the choices `kept` from another revision, it reads the wish as it did then."""
    words = split(wish)
    if not 0 < len(words.typed) <= _MANY_WORDS:
        _check_count(wish, len(query_words(wish)), field)
        data.before_slow_work()
    phrases = _phrases_as_typed(wish, table)
    if kept is None:
        choices = choose(words, phrases, table, data)
    else:
        # A token is not signed, so its choices may be any.
        choices = [each for each in kept[: len(words.typed) * 2] if each.end <= len(words.typed)]
    names = words.quoted
    if choices:
        names = names + [(each.start, each.end) for each in choices if each.how == How.NAME]
        words = words._replace(analysed=repaired(words.analysed, choices))
        phrases = phrases_in(words.analysed, names, table)
    groups = _grouped(list(_pieces(words, names, phrases, choices, table, data)), table)
    distinct: dict[frozenset[object], list[Term]] = {}
    for group in groups:
        distinct.setdefault(frozenset(term.keywords or term.meaning for term in group), group)
    check_size(field, sum(map(len, distinct.values())), MOST_WORDS, "terms")
    return [_joined(group, data) for group in distinct.values()], choices


@lru_cache(512)
def _phrases_as_typed(wish: str, table: KindTable) -> dict[Span, str]:
    words = split(wish)
    return phrases_in(words.analysed, words.quoted, table)


def _check_count(wish: str, count: int, field: str) -> None:
    if not count:
        raise invalid(field, wish, "at least one word, or empty with a where")
    check_size(field, count, MOST_WORDS, "distinct words")


def _pieces(
    words: Words,
    names: list[Span],
    phrases: dict[Span, str],
    choices: list[Choice],
    table: KindTable,
    data: Lexicon,
) -> Iterator[Term | str]:
    """The terms in order, and the key of each `or` between them."""
    ends, start = dict([*names, *phrases]), 0
    misspelt = {choice.start for choice in choices if choice.how == How.SPELLING}
    unknown = {choice.start for choice in choices if choice.how == How.UNKNOWN}
    while start < len(words.typed):
        end = ends.get(start) or _end_of_run(words, start, ends)
        text, key = words.text(start, end), phrases.get((start, end))
        term = None
        if start not in ends and end > start + 1:
            for word, typed in query_words(text).items():
                yield _word(word, typed, data, unknown.issuperset(range(start, end)))
        elif start not in ends:
            term = _word(words.analysed[start], text, data, start in unknown)
        elif key is None:
            name = Keyword(tuple(words.analysed[start:end]), is_name=True)
            term = Term(text, _spelt(words, start, end), How.NAME, data.places((name,)), (name,))
        elif kind := table.phrases.get(key):
            keywords = (Keyword((kind_token(kind),)),)
            term = Term(text, kind, How.KIND, data.places(keywords), keywords)
        elif key in table.ors:
            yield key
        elif key in table.nots:
            # Read on, "no bars" would rank by the nearest bar.
            text = words.text(start, len(words.typed))
            yield Term(text, _spelt(words, start, len(words.typed)), How.UNKNOWN, 0, ())
            return
        if term:
            is_respelt = misspelt and not misspelt.isdisjoint(range(start, end))
            yield term._replace(how=How.SPELLING) if is_respelt else term
        start = end


def _end_of_run(words: Words, start: int, ends: dict[int, int]) -> int:
    end = start + 1
    while end < len(words.typed) and end not in ends and words.touches_previous(end):
        end += 1
    return end


def _spelt(words: Words, start: int, end: int) -> str:
    spaced = (
        words.analysed[at] if words.touches_previous(at) else " " + words.analysed[at]
        for at in range(start + 1, end)
    )
    return words.analysed[start] + "".join(spaced)


def _word(word: str, typed: str, data: Lexicon, was_unknown: bool = False) -> Term:
    keywords = (Keyword((word,)),)
    if not was_unknown and (places := data.places(keywords)):
        return Term(typed, word, How.WORD, places, keywords)
    return Term(typed, word, How.UNKNOWN, 0, ())


def _grouped(pieces: list[Term | str], table: KindTable) -> list[list[Term]]:
    groups: list[list[Term]] = []
    joiner = None
    for piece in pieces:
        if isinstance(piece, str):
            joiner = piece
            continue
        joins = joiner is not None and bool(groups)
        if joins and joiner in table.fillers:
            # "of" is "or" in Dutch, and filler in "cup of coffee".
            joins = not any(each.is_word for each in groups[-1][-1].keywords + piece.keywords)
            joins = joins and How.UNKNOWN not in (groups[-1][-1].how, piece.how)
        if joins:
            groups[-1].append(piece)
        else:
            groups.append([piece])
        joiner = None
    return groups


def _joined(group: list[Term], data: Lexicon) -> Term:
    if len(group) == 1:
        return group[0]
    keywords = tuple(sorted({keyword for term in group for keyword in term.keywords}))
    return Term(
        " or ".join(term.text for term in group),
        " or ".join(dict.fromkeys(term.meaning for term in group)),
        max((term.how for term in group), key=_SURENESS.index),
        data.places(keywords),
        keywords,
        tuple(group),
    )
