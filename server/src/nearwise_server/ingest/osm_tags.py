"""What OpenStreetMap's tags mean: which elements to take, their names and their words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nearwise_server.ingest.records import Records
from nearwise_server.ingest.source import CHOSEN_BY, GEOMETRY, Load, Source
from nearwise_server.kinds.definitions import ANY, TagRule, TagTest
from nearwise_server.model.rows import Kind

PLACE_KEYS = ("amenity", "shop", "tourism", "leisure", "craft", "office", "historic", "healthcare")
_STOPS = {
    "highway": ("bus_stop",),
    "railway": ("station", "halt", "tram_stop", "subway_entrance"),
}
_DETAIL_KEYS = ("cuisine", "sport", "station", "religion")
_FACILITY_KEY = re.compile(
    "diet:.+|wheelchair|outdoor_seating|indoor_seating|takeaway|delivery|drive_through|toilets"
    "|changing_table|air_conditioning|organic|second_hand|atm|dog|live_music|subway|tram|bus"
)
_NAME_KEY = re.compile(r"brand|alt_name|short_name|(name|brand):[a-z]{2,3}([-_]\w+)*")
# Any of these is a feature, whether or not the table of kinds knows its value.
_USUAL_FEATURES = (
    *PLACE_KEYS,
    *(f"{key}={value}" for key, values in _STOPS.items() for value in values),
)
_DEFAULT_OBJECTS = ("tourism=hotel",)

# A city has thousands of keys, nearly all rare, and each would be a column as long as the table.
_MAX_CELLS = 20_000_000
_MIN_KEYS, _MAX_KEYS = 20, 300


class Element(NamedTuple):
    id: str
    tags: Mapping[str, str]
    wkb: bytes | None


class Selection:
    """The elements that a load takes."""

    def __init__(self, load: Load) -> None:
        self.tags = load.options.tag or (_DEFAULT_OBJECTS if load.kind is Kind.OBJECTS else ())
        rules: list[TagRule] = []
        for tag in self.tags or _USUAL_FEATURES:
            key, _, value = map(str.strip, tag.partition("="))
            rules.append((TagTest(key, value or ANY),))
        if not self.tags:
            rules += load.kinds.loading_rules
        # By the key and the value of their first test.
        self._rules: dict[str, dict[str, list[TagRule]]] = defaultdict(lambda: defaultdict(list))
        for rule in rules:
            self._rules[rule[0].key][rule[0].value].append(rule)
        self.keys = set(self._rules)

    def takes(self, tags: Mapping[str, str]) -> bool:
        return bool(self.reason(tags))

    def reason(self, tags: Mapping[str, str]) -> str:
        """The key for which an element is taken, or empty."""
        for key in filter(self.keys.__contains__, tags):
            for value in (*tags[key].split(";"), ANY):
                for rule in self._rules[key].get(value, ()):
                    if all(_holds(test, tags) for test in rule):
                        return key
        return ""


def _holds(test: TagTest, tags: Mapping[str, str]) -> bool:
    value = tags.get(test.key)
    found = value is not None and (
        value != "no" if test.value == ANY else test.value in value.split(";")
    )
    return found != test.negated


def is_text_key(key: str) -> bool:
    return key in (*PLACE_KEYS, *_STOPS, *_DETAIL_KEYS) or bool(_FACILITY_KEY.fullmatch(key))


def tag_words(key: str, value: str) -> str | None:
    """What one tag adds to a feature's text."""
    if key in _STOPS:
        return " ".join(item for item in value.split(";") if item in _STOPS[key]) or None
    if value in ("yes", "only", "designated", "true"):
        return key.removeprefix("diet:")
    return None if value in ("no", "false") or _FACILITY_KEY.fullmatch(key) else value


def read_export(load: Load, elements: Sequence[Element]) -> Source:
    """An Overpass export, whose author has already chosen what is in it."""
    selection, elements = Selection(load), _without_repeats(load, elements)
    taken = [element for element in elements if selection.takes(element.tags)]
    # One element that the table happens to know must not cost an export all its others.
    has_usual = taken and (load.kind is Kind.OBJECTS or any(_is_usual(one.tags) for one in taken))
    if len(taken) < len(elements) and not has_usual and not load.options.tag:
        load.summary.notes.append("no element has the usual tags, so all were taken")
        return _to_source(load, elements)
    if len(taken) < len(elements):
        first = next(element.id for element in elements if not selection.takes(element.tags))
        load.summary.skip("other tags", len(elements) - len(taken), first)
    return read_selected(load, taken)


def _without_repeats(load: Load, elements: Sequence[Element]) -> list[Element]:
    """Overpass lists a node again, without its tags, if a way in the answer uses it."""
    fullest: dict[str, Element] = {}
    for element in elements:
        earlier = fullest.setdefault(element.id, element)
        if earlier is not element:
            load.summary.skip("the same element again", 1, element.id)
            fullest[element.id] = max(earlier, element, key=lambda listed: len(listed.tags))
    return list(fullest.values())


def read_selected(load: Load, elements: Iterable[Element]) -> Source:
    if tags := " or ".join(Selection(load).tags):
        load.summary.columns["elements"] = f"{tags} (choose others with --tag)"
    return _to_source(load, elements)


def _to_source(load: Load, elements: Iterable[Element]) -> Source:
    records, core, selection = Records(), Records(), Selection(load)
    for element_id, raw_tags, wkb in elements:
        if load.kind is Kind.FEATURES and raw_tags.get("access") == "private":
            load.summary.skip("access=private", 1, element_id)
            continue
        tags = {key: value.strip() for key, value in raw_tags.items() if value.strip()}
        row = {"id": element_id, "name": tags.get("name"), GEOMETRY: wkb}
        if load.kind is Kind.FEATURES:
            names = {value: None for key, value in tags.items() if _NAME_KEY.fullmatch(key)}
            row["other_names"] = "; ".join(name for name in names if name != row["name"]) or None
            if not _is_usual(tags) and (key := selection.reason(tags)) and key not in _DETAIL_KEYS:
                row[CHOSEN_BY] = key if tags[key] == "yes" else tags[key]
        core.add(row)
        records.add({key: tags[key] for key in tags if key != "name" and key[:5] != "name:"})
    _discard_rare_keys(load, records, selection)
    table, tag_table = core.to_table(), records.to_table()
    for key in tag_table.column_names:
        # The rare tag called "id" or "text" is an attribute like any other.
        name = f"{key} [text]" if key.lower() in ("id", "text", "other_names") else key
        table = table.append_column(name, tag_table[key])
    return replace(Source.in_order(table, "element"), untyped=True, tagged=True)


def _is_usual(tags: Mapping[str, str]) -> bool:
    return any(tag_words(key, tags[key]) for key in (*PLACE_KEYS, *_STOPS) if key in tags)


def _discard_rare_keys(load: Load, records: Records, selection: Selection) -> None:
    """The tags from which kinds are worked out stay, however rare."""
    needed = load.kinds.tag_keys | {"brand"} if load.kind is Kind.FEATURES else {"internet_access"}
    room = min(max(_MAX_CELLS // max(records.count, 1), _MIN_KEYS), _MAX_KEYS)
    rare = [
        key
        for key in records.commonest_keys()[room:]
        if not is_text_key(key) and key not in needed and key not in selection.keys
    ]
    for key in rare:
        records.discard(key)
    if rare:
        load.summary.notes.append(f"the {len(rare):,} rarest tags are not kept as attributes")
