"""Works out each feature's kinds from that row alone: its tags, categories, text and name."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nearwise_server.kernel.compiler import bulk_kernel, helper, inline
from nearwise_server.kernel.structs import Bytes, Ints, Ints32, Shorts, Struct, as_int
from nearwise_server.kinds.evidence import category_values, tag_values
from nearwise_server.kinds.lexicon import UNKNOWN, Reader, new_reader, read_phrases
from nearwise_server.kinds.rules import DECIDED, Groups, Meanings, groups, rules_of
from nearwise_server.kinds.vocabulary import KindTable
from nearwise_server.model.rows import Rows
from nearwise_server.text.bulk import Lists, analyse
from nearwise_server.text.word_order import Texts, in_order


class Classified(NamedTuple):
    # The kinds that occur. The numbers below are places in this list.
    ids: list[str]
    # Each feature's kinds, with all that are broader.
    of_feature: Lists
    # One more than the kind that describes each feature best, or 0 if it has none.
    best: Shorts


class _Evidence(Struct):
    size: int
    tags_of_row: Groups
    facts_of_tag: Groups
    categories_of_row: Groups
    categories: Reader
    # These two read the same strings: all texts, then all names.
    texts: Reader
    names: Reader
    # Whether a text has an underscore, as the values of tags do.
    holds_values: Bytes


class _Found(Struct):
    starts: Ints
    kinds: Ints32
    best: Shorts
    end: int = 0
    # By kind, its latest place in `kinds`. By fact, the latest row that had it.
    places: Ints
    fact_rows: Ints


def classify(rows: Rows, texts: Texts, table: KindTable) -> Classified:
    """`texts` must start with the rows' texts, and go on with their names."""
    rules, size = rules_of(table), len(rows)
    tags, categories = tag_values(rows, rules.keys), category_values(rows)
    text_reader = category_reader = new_reader(texts, rules.text_lexicon)
    if len(categories.texts):
        category_reader = new_reader(in_order(analyse(categories.texts)), rules.text_lexicon)
    holds_values = np.zeros(size, np.uint8)
    if tags.attributes:
        holds_values[:] = pc.match_substring(rows.table["text"], "_").fill_null(False).to_numpy()
    evidence = _Evidence(
        size=size,
        tags_of_row=tags.of_row,
        facts_of_tag=groups(map(rules.facts, tags.attributes, tags.texts.to_pylist(), strict=True)),
        categories_of_row=categories.of_row,
        categories=category_reader,
        texts=text_reader,
        names=new_reader(texts, rules.name_lexicon),
        holds_values=holds_values,
    )
    count = len(rules.ids)
    found = _Found(
        starts=np.zeros(size + 1, np.int64),
        kinds=np.empty(4 * size + count, np.int32),
        best=np.zeros(size, np.uint16),
        places=np.full(count, -1),
        fact_rows=np.full(rules.fact_count, -1),
    )
    row = 0
    while (row := _classify(rules.meanings, evidence, found, row, len(found.kinds) - count)) < size:
        found.set(kinds=np.concatenate([found.kinds, np.empty_like(found.kinds)]))
    occurs = found.places >= 0
    renumbered = np.cumsum(np.append(False, occurs), dtype=np.int32)
    return Classified(
        [rules.ids[kind] for kind in np.flatnonzero(occurs)],
        Lists(found.starts, renumbered[found.kinds[: found.end]]),
        renumbered.astype(np.uint16)[found.best],
    )


@bulk_kernel
def _classify(meanings: Meanings, evidence: _Evidence, found: _Found, row: int, room: int) -> int:
    """From `row` on, until more than `room` kinds are found. Returns the row that it stopped at."""
    while row < evidence.size and found.end <= room:
        _add_by_tags(meanings, evidence, found, row)
        has_category = _has_place_kind(meanings, found, row)
        if found.fact_rows[DECIDED] == row:
            has_category = True
            # The text may be made of the tags, and a part of a value means nothing by itself.
            if not evidence.holds_values[row]:
                _add_by_phrases(meanings, evidence.texts, row, found, row, True)
        else:
            lists = evidence.categories_of_row
            for at in range(lists.starts[row], lists.starts[row + 1]):
                category = as_int(lists.values[at])
                has_category |= _add_by_phrases(
                    meanings, evidence.categories, category, found, row, False
                )
            says_what = _add_by_phrases(meanings, evidence.texts, row, found, row, False)
            # Without a column of categories, the text is the category.
            has_category |= says_what and lists.starts[row] == lists.starts[row + 1]
        _add_by_name(meanings, evidence, found, row, has_category)
        for at in range(found.starts[row], found.end):
            if not found.best[row] or found.kinds[at] < found.best[row]:
                found.best[row] = found.kinds[at] + 1
        row += 1
        found.starts[row] = found.end
    return row


@inline
def _add(meanings: Meanings, found: _Found, row: int, kind: int) -> None:
    if found.places[kind] < found.starts[row]:
        for at in range(meanings.upwards.starts[kind], meanings.upwards.starts[kind + 1]):
            each = meanings.upwards.values[at]
            if found.places[each] < found.starts[row]:
                found.places[each], found.kinds[found.end] = found.end, each
                found.end += 1


@inline
def _has_place_kind(meanings: Meanings, found: _Found, row: int) -> bool:
    facilities = 0
    for at in range(found.starts[row], found.end):
        facilities += as_int(meanings.is_facility[found.kinds[at]])
    return bool(facilities < found.end - found.starts[row])


@helper
def _add_by_tags(meanings: Meanings, evidence: _Evidence, found: _Found, row: int) -> None:
    tags, facts, rules = evidence.tags_of_row, evidence.facts_of_tag, meanings.rules_of_fact
    for tag_at in range(tags.starts[row], tags.starts[row + 1]):
        for at in range(facts.starts[tags.values[tag_at]], facts.starts[tags.values[tag_at] + 1]):
            found.fact_rows[facts.values[at]] = row
    for tag_at in range(tags.starts[row], tags.starts[row + 1]):
        for at in range(facts.starts[tags.values[tag_at]], facts.starts[tags.values[tag_at] + 1]):
            fact = facts.values[at]
            for rule_at in range(rules.starts[fact], rules.starts[fact + 1]):
                rule = as_int(rules.values[rule_at])
                if _passes(meanings.tests, rule, found, row):
                    _add(meanings, found, row, as_int(meanings.kind_of_rule[rule]))


@inline
def _passes(tests: Groups, rule: int, found: _Found, row: int) -> bool:
    for at in range(tests.starts[rule], tests.starts[rule + 1]):
        if (found.fact_rows[tests.values[at] >> 1] == row) == (tests.values[at] & 1 == 1):
            return False
    return True


@helper
def _add_by_phrases(
    meanings: Meanings, reader: Reader, string: int, found: _Found, row: int, only_facilities: bool
) -> bool:
    """Returns whether the string says what the place is, in words that are known or not."""
    says_what, kinds = False, meanings.kinds_of_text
    count = read_phrases(reader, string)
    for number in range(count):
        phrase = reader.found[number]
        if phrase < 0 or _is_disowned(reader, number, count, meanings.text_disowns):
            says_what |= phrase == UNKNOWN
            continue
        says_what |= meanings.says_what[phrase] != 0
        for at in range(kinds.starts[phrase], kinds.starts[phrase + 1]):
            if not only_facilities or meanings.is_facility[kinds.values[at]]:
                _add(meanings, found, row, as_int(kinds.values[at]))
    return says_what


@inline
def _is_disowned(reader: Reader, number: int, count: int, disowns: Bytes) -> bool:
    after = as_int(reader.found[number + 1]) if number + 1 < count else UNKNOWN
    return after >= 0 and disowns[after] != 0


@helper
def _add_by_name(
    meanings: Meanings, evidence: _Evidence, found: _Found, row: int, has_category: bool
) -> None:
    start, end, matters = found.starts[row], found.end, not has_category
    for at in range(start, end):
        matters |= meanings.can_narrow[found.kinds[at]] != 0
    kinds = meanings.narrowings if has_category else meanings.kinds_of_name
    within = meanings.named_within
    count = read_phrases(evidence.names, evidence.size + row) if matters else 0
    for number in range(count):
        phrase = evidence.names.found[number]
        if phrase < 0 or _is_disowned(evidence.names, number, count, meanings.name_disowns):
            continue
        for at in range(kinds.starts[phrase], kinds.starts[phrase + 1]):
            kind, fits = as_int(kinds.values[at]), not has_category
            for other in range(within.starts[kind], within.starts[kind + 1]):
                fits |= start <= found.places[within.values[other]] < end
            if fits:
                _add(meanings, found, row, kind)
