"""A preference's keywords as one revision reads them, weighed by how rare each term is."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.kinds.vocabulary import EVERY_FEATURE, KindTable
from nearwise_server.kinds.wish import read, read_plainly
from nearwise_server.kinds.wish_terms import Choice, How, Keyword, Term
from nearwise_server.model.query import Match, Preference, Relevance
from nearwise_server.search.matching.lexicon import IndexLexicon
from nearwise_server.search.state import Keywords, Wish

_NAME_ONLY_WEIGHT = 0.5
# For each revision of a collection that is still in use.
MOST_KEPT, LONGEST_KEPT = 1024, 200


class Clue(NamedTuple):
    """A word, or a kind's token, that every feature with some keyword has."""

    word: str
    places: int
    # Whether the keyword is a name, which few with the word may have.
    is_of_name: bool
    # Whether some feature has it only in its name, and so is a weak match.
    has_weak: bool


class Reading(NamedTuple):
    terms: tuple[Term, ...]
    choices: tuple[Choice, ...]
    # Those that no feature has, each alternative by itself.
    missing: tuple[Term, ...]
    # For the score, and for the rule that `required` adds. Searches copy them.
    scoring: Wish
    rule: Wish | None
    # One for each keyword.
    clues: list[Clue]


_kept: WeakKeyDictionary[Collection, dict[object, Reading]] = WeakKeyDictionary()


def reading_of(
    preference: Preference,
    field: str,
    features: Collection,
    table: KindTable,
    choices: tuple[Choice, ...] | None,
    hurried: bool,
) -> Reading:
    """`choices` are those of a reading to keep to. If `hurried`, it may raise SlowReading."""
    wish, relevance, required = preference.keywords, preference.relevance, preference.required
    match = preference.match or (Match.ANY if preference.away else Match.MOST)
    is_plain = preference.literal or relevance != Relevance.COVERAGE
    takes_all = bool(preference.where) and not wish.strip()
    key = wish, relevance, required, match, is_plain, takes_all, choices
    if (kept := _kept.get(features)) is None:
        kept = _kept[features] = {}
    if reading := kept.get(key):
        return reading

    data, made = IndexLexicon(features, hurried), list[Choice]()
    if takes_all:
        terms = [Term("", "", How.KIND, features.size, (Keyword((EVERY_FEATURE,)),))]
        relevance = Relevance.COVERAGE
    elif is_plain:
        terms = read_plainly(wish, field, data)
    else:
        terms, made = read(wish, field, table, data, choices)
    matchings = _matchings(terms, match, relevance, is_plain, required, features.size, data)
    missing = (each for term in terms for each in term.alternatives or (term,) if not each.places)
    if takes_all:
        reading = Reading((), (), (), *matchings)
    else:
        reading = Reading(tuple(terms), tuple(made), tuple(missing), *matchings)
    if len(wish) + sum(len(choice.word) + 1 for choice in choices or ()) <= LONGEST_KEPT:
        if len(kept) >= MOST_KEPT:
            kept.clear()
        kept[key] = reading
    return reading


def matching_word(word: str, in_text: bool, features: Collection) -> Wish:
    """Every feature with one word matches. If `in_text`, those with it only in a name are weak."""
    data = IndexLexicon(features, hurried=False)
    term = Term(word, word, How.WORD, data.entry(word).places, (Keyword((word,)),))
    matching = _matchings([term], Match.ANY, Relevance.COVERAGE, True, False, features.size, data)[
        0
    ]
    matching.keywords.name_weights[:] = _NAME_ONLY_WEIGHT if in_text else 1.0
    return matching


def _matchings(
    terms: list[Term],
    match: Match,
    relevance: Relevance,
    is_plain: bool,
    required: bool,
    size: int,
    data: IndexLexicon,
) -> tuple[Wish, Wish | None, list[Clue]]:
    # Sorted in full, so that the order of the wish's words cannot change how a sum rounds.
    known = sorted((term for term in terms if term.places), key=lambda t: (t.places, t.keywords))
    if len(known) < len(terms):
        has_unknown = any(term.how == How.UNKNOWN for term in terms)
        has_words = any(keyword.is_word for term in known for keyword in term.keywords)
        if match == Match.ALL or (has_unknown and has_words and not is_plain):
            known = []
    keywords, counts, clues = _weighed(known, match, relevance, size, data)

    def matching(mode: Match, can_match: bool = True) -> Wish:
        if not (known and can_match):
            return Wish(match=mode, relevance=relevance, keywords=keywords)
        # Whatever has every term has the rarest.
        tiers, needed = (
            (len(known[0].keywords), len(known)) if mode == Match.ALL else (len(counts), 1)
        )
        return Wish(
            match=mode,
            relevance=relevance,
            keywords=keywords,
            word_count=len(counts),
            tier_count=tiers,
            needed_terms=needed,
            commonest=counts[-1],
            most_matches=min(sum(counts[:tiers]), size),
        )

    scoring = matching(match)
    if not required or is_plain or match != Match.MOST:
        return scoring, scoring if required else None, clues
    is_all_here = all(term.places or term.how == How.UNKNOWN for term in terms)
    return scoring, matching(Match.ALL, is_all_here), clues


def _weighed(
    terms: Sequence[Term], match: Match, relevance: Relevance, size: int, data: IndexLexicon
) -> tuple[Keywords, list[int], list[Clue]]:
    """Also gives how many features have each keyword."""
    weighs, parts = match != Match.ANY and relevance != Relevance.COUNT, range(len(data.parts))
    words, owners, rarities, name_weights, counts = list[int](), [], [], [], []
    name_starts, name_words, clues = [0], list[int](), []
    total = squares = 0.0
    for number, term in enumerate(terms):
        rarity = math.log1p(size / term.places) if weighs else 1.0
        # Added in the order that θ is, so that a full match is exactly 1.
        total, squares = total + rarity, squares + rarity * rarity
        for keyword in term.keywords:
            owners.append(number)
            rarities.append(rarity)
            if keyword.is_name:
                name = keyword.words
                words += [data.rarest(name, part) for part in parts]
                name_words += [data.entry(word).numbers[part] for part in parts for word in name]
                name_starts.append(name_starts[-1] + len(name))
                name_weights.append(1.0)
                counts.append(data.places((keyword,)))
                clues.append(Clue(*data.rarest_word(name), True, False))
                continue
            (word,) = keyword.words
            places, in_texts, numbers = data.entry(word)
            may_be_weak = keyword.is_word and data.is_common_in_texts(word)
            words += numbers
            name_starts.append(name_starts[-1])
            name_weights.append(_NAME_ONLY_WEIGHT if may_be_weak else 1.0)
            counts.append(places)
            clues.append(Clue(word, places, False, may_be_weak and in_texts < places))
    keywords = Keywords(
        words=np.array(words, np.int64),
        terms=np.array(owners, np.int64),
        rarities=np.array(rarities),
        name_weights=np.array(name_weights),
        scale=(math.sqrt(squares) if relevance == Relevance.COSINE else total) if weighs else 1.0,
    )
    if name_words:
        keywords.set(
            name_starts=np.array(name_starts, np.int64), name_words=np.array(name_words, np.int64)
        )
    return keywords, counts, clues
