"""What a hit's line looks like in each format of text, as slots for its fields."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nearwise.columns import KIND, MATCH_TEXTS, OWN_TEXTS, Columns, Field, Route, Value
from nearwise_server.model.escaping import inert_cell, json_text, printable

_NEEDS_QUOTES = re.compile('[,"\n]')
_NEVER_THERE = Field("", "text", None)


class Slot(NamedTuple):
    field: Field
    before: str = ""
    after: str = ""
    # Stands for all of the slot where a hit lacks the field.
    absent: str = ""
    # Comes before `before`, except at the start of a JSON object.
    separator: str = ""

    def opened(self, gap: str) -> str:
        """What follows the last value, and then all of this slot up to its own."""
        return gap + ("" if gap.endswith("{") else self.separator) + self.before


class Template(NamedTuple):
    # Every hit has the field of the first.
    slots: list[Slot]
    # It must leave a text of plain characters as it is.
    spell: Callable[[Value | Route], str]

    def fill(self, values: Sequence[Value | Route | None]) -> str:
        pieces, gap = [], ""
        for slot, value in zip(self.slots, values, strict=True):
            if value is None:
                gap += slot.absent
            else:
                pieces += [slot.opened(gap), self.spell(value)]
                gap = slot.after
        return "".join(pieces) + gap


def csv_header(run: Columns) -> str:
    return ",".join(_csv_cell(field.name) for field in run.fields()) + "\r\n"


def csv_row(run: Columns) -> Template:
    rank, *others = run.fields()
    slots = [Slot(rank), *(Slot(field, ",", absent=",") for field in others), _literal("\r\n")]
    return Template(slots, _csv_cell)


def _csv_cell(value: Value | Route) -> str:
    """Standard output may be a terminal as well as a spreadsheet's file."""
    if isinstance(value, tuple):
        return '"LINESTRING (' + ", ".join(f"{lon} {lat}" for lon, lat in value) + ')"'
    if not isinstance(value, str | list):
        return str(value)
    text = value if isinstance(value, str) else "; ".join(value)
    if not text.isprintable():
        text = "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))
    text = inert_cell(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def has_flat_matches(run: Columns) -> bool:
    """Other matches and routes nest in a way that slots cannot."""
    return run.match_count == len(run.wishes) and not run.route_starts


def json_line(run: Columns) -> Template:
    """As `Hit.to_dict` has it, for a run that `has_flat_matches`."""
    fields = _own_fields(run)
    own = [field for field in fields if field.bits is None and field.kind != "wish"]
    slots = [*_object(own, "{", ', "attributes": {'), *map(_member, run.attributes)]
    slots.append(_literal('}, "matches": ['))
    for at, label in enumerate(run.labels):
        prefix = len(label or f"match{at + 1}") + 1
        match = [field._replace(name=field.name[prefix:]) for field in fields if field.bits == at]
        if not run.brief:
            match.insert(2, Field("kind", "text", OWN_TEXTS + MATCH_TEXTS * at + KIND, at))
        first, *others = _object(match, "{", "}")
        slots += [_literal(", " if at else ""), first._replace(absent="null"), *others]
    return Template([*slots, _literal("]}\n")], _json_value)


def geojson_feature(run: Columns) -> Template:
    """It starts with a comma, and leaves out the attributes that its hit lacks."""
    own = _own_fields(run)
    x, y = (
        next(field for field in own if field.name == axis)
        for axis in (("x", "y") if run.planar else ("lon", "lat"))
    )
    slots = [
        Slot(x, ',\n{"type": "Feature", "geometry": {"type": "Point", "coordinates": ['),
        Slot(y, ", ", ']}, "properties": {'),
        *(
            _member(field)._replace(absent=f", {json_text(field.name)}: null")
            for field in own
            if field.kind != "route"
        ),
        *map(_member, run.fields()[len(own) :]),
        _literal("}}"),
    ]
    return Template(slots, _json_value)


def _own_fields(run: Columns) -> list[Field]:
    return run.fields()[: -len(run.attributes) or None]


def _object(fields: Sequence[Field], start: str, end: str) -> list[Slot]:
    """Of fields that are all there or all absent."""
    slots = list(map(_member, fields))
    slots[0] = slots[0]._replace(before=start + slots[0].before, separator="")
    slots[-1] = slots[-1]._replace(after=slots[-1].after + end)
    return slots


def _member(field: Field) -> Slot:
    quote = '"' if field.kind in ("text", "wish") else ""
    return Slot(field, f"{json_text(field.name)}: {quote}", quote, separator=", ")


def _json_value(value: Value | Route) -> str:
    """A text's quotes are in its slot."""
    return json_text(value)[1:-1] if isinstance(value, str) else json_text(value)


def _literal(text: str) -> Slot:
    return Slot(_NEVER_THERE, absent=text)
