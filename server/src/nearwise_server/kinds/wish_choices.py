"""What only the data can decide about a wish: which words are misspelt, and which make a name."""

from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.kinds.wish_spelling import compound_head, may_be_repaired, respelt
from nearwise_server.kinds.wish_terms import Choice, How, Keyword, Lexicon
from nearwise_server.kinds.wish_words import Span, Words, covered, phrases_in
from nearwise_server.model.limits import MOST_WORDS

_MOST_REPAIRS = 8
_LONGEST_NAME = 16
# So many features of one name are a chain, even if no brand says so.
_CHAIN = 20


def choose(words: Words, phrases: dict[Span, str], table: KindTable, data: Lexicon) -> list[Choice]:
    """`phrases` are those of the words as they were typed."""
    analysed, taken = words.analysed, covered([*words.quoted, *phrases])
    rest = {at: word for at, word in enumerate(analysed) if at not in taken}
    missing = [
        at
        for at, word in rest.items()
        if word not in table.opinions and not data.places((Keyword((word,)),))
    ]
    # Where no text says "cheap", one shop called so must not outweigh every restaurant.
    unsaid = [
        at
        for at, word in rest.items()
        if word in table.opinions and not data.is_common_in_texts(word)
    ]
    choices = [
        choice for at in missing[:_MOST_REPAIRS] if (choice := _repair(words, at, table, data))
    ]
    if choices:
        analysed = repaired(analysed, choices)
        phrases = phrases_in(analysed, words.quoted, table)
    if 1 < len(analysed) <= MOST_WORDS:
        choices += _names(analysed, words.quoted, phrases, table, data)
    mended = covered([(choice.start, choice.end) for choice in choices])
    unknown = [at for at in missing + unsaid if at not in mended]
    return choices + [Choice(at, at + 1, How.UNKNOWN) for at in unknown]


def repaired(words: list[str], choices: list[Choice]) -> list[str]:
    repairs = {choice.start: choice.word for choice in choices if choice.word}
    return [repairs.get(at, word) for at, word in enumerate(words)]


def _repair(words: Words, at: int, table: KindTable, data: Lexicon) -> Choice | None:
    word, typed = words.analysed[at], words.typed[at].lower()
    if not may_be_repaired(word):
        return None
    data.before_slow_work()
    # "expres" is no plural, though it is folded as one.
    forms = [word, typed] if typed != word and typed.isascii() and typed.isalpha() else [word]
    if better := respelt(forms, words.analysed[:at], words.analysed[at + 1 :], table, data):
        return Choice(at, at + 1, How.SPELLING, better)
    head = compound_head(word, table)
    return Choice(at, at + 1, How.KIND, head) if head else None


def _names(
    words: list[str], quoted: list[Span], phrases: dict[Span, str], table: KindTable, data: Lexicon
) -> list[Choice]:
    kinds = covered([span for span, key in phrases.items() if key in table.phrases])
    taken, fillers = covered(quoted), covered(list(phrases)) - kinds
    telling = {
        at
        for at, word in enumerate(words)
        if at not in kinds and at not in taken and not data.is_common_in_texts(word)
    }
    names = []
    for length in range(min(len(words), _LONGEST_NAME) if telling else 0, 1, -1):
        for start in range(len(words) - length + 1):
            span = range(start, start + length)
            has_kind = not kinds.isdisjoint(span)
            # "the gym" and the end of "cafe near me" are no names, whatever a shop calls itself.
            is_plain = has_kind or (length < len(words) and fillers.issuperset(span))
            if not taken.isdisjoint(span) or (
                (telling - fillers if is_plain else telling).isdisjoint(span)
            ):
                continue
            count, is_brand = data.called(tuple(words[start : span.stop]))
            if is_brand or count >= (_CHAIN if has_kind else 1):
                names.append(Choice(start, span.stop, How.NAME))
                taken.update(span)
    return names
