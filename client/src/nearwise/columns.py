"""A run of hits, read where it lies. `HitColumns` in ranking.proto gives the layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

from nearwise.v1 import data_pb2, ranking_pb2

Value = float | str | bool | list[str]
# Longitude and latitude of each point.
Route = tuple[tuple[float, float], ...]
# Comes before each item of a list, which so becomes one text.
ITEM_MARK = "\0"

# The columns of numbers: the hit's own, then those of each match, which start alike.
SCORE, X, Y, OWN_NUMBERS = range(4)
DISTANCE, RELEVANCE, MATCH_NUMBERS = range(3, 6)
# The columns of text, for the hit and for each match.
ID, NAME, OWN_TEXTS = range(3)
KIND, MATCH_TEXTS = range(2, 4)
_ABSENT = 128
_Kind = Literal["rank", "key", "wish", "number", "text", "boolean", "list", "route"]
_KINDS: dict[int, _Kind] = {
    data_pb2.ATTRIBUTE_TYPE_NUMBER: "number",
    data_pb2.ATTRIBUTE_TYPE_TEXT: "text",
    data_pb2.ATTRIBUTE_TYPE_BOOLEAN: "boolean",
    data_pb2.ATTRIBUTE_TYPE_LIST: "list",
}


def items_of(packed: str) -> list[str]:
    return packed.split(ITEM_MARK)[1:]


class Field(NamedTuple):
    """A column of a table of hits."""

    name: str
    kind: _Kind
    # Its column of numbers or of text, its preference or its match. None where no hit has it.
    column: int | None
    # The column of bits that says which hits have it. None where all do.
    bits: int | None = None


@dataclass(eq=False)
class Columns:
    """Any number of hits, with no Python object for each."""

    first_rank: int
    size: int
    wishes: Sequence[str]
    labels: Sequence[str]
    many: Sequence[int]
    planar: bool
    brief: bool
    attribute_names: Sequence[str]
    attribute_types: bytes
    data: bytes | memoryview
    # Empty unless routes were asked for.
    route_starts: bytes = b""
    route_points: bytes = b""
    # Only from an `Engine`: columns of log2 of the score, and of the distance that orders ties.
    sort_keys: bytes | memoryview = b""

    def __post_init__(self) -> None:
        # One for each preference, and then the others of each.
        self.match_count = sum(self.many) or len(self.wishes)
        size, count, types = self.size, self.match_count, self.attribute_types
        texts = types.count(data_pb2.ATTRIBUTE_TYPE_TEXT)
        texts += types.count(data_pb2.ATTRIBUTE_TYPE_LIST)
        others = types.count(data_pb2.ATTRIBUTE_TYPE_NUMBER)
        others += types.count(data_pb2.ATTRIBUTE_TYPE_BOOLEAN)
        numbers, own_texts = self.first_columns(count)
        offsets = 8 * size * (numbers + others)
        bits = offsets + 4 * size * (own_texts + texts) + 4
        self.bit_bytes = (size + 7) >> 3
        text = bits + self.bit_bytes * (count + texts + others)
        data = memoryview(self.data)
        self.numbers, self.offsets = data[:offsets].cast("d"), data[offsets:bits].cast("i")
        self.bits, self.texts = data[bits:text], data[text:]

    @classmethod
    def read(cls, message: ranking_pb2.HitColumns) -> Self:
        """Copies what it needs, so that the message can go."""
        return cls(
            message.first_rank,
            message.size,
            message.wishes[:],
            message.labels[:],
            message.many[:],
            message.planar,
            message.brief,
            message.attribute_names[:],
            message.attribute_types,
            message.data,
            message.route_starts,
            message.route_points,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        parts = {name: getattr(self, name) for name in self.__dataclass_fields__}
        parts |= {"data": bytes(self.data), "sort_keys": bytes(self.sort_keys)}
        return type(self), tuple(parts.values())

    @property
    def titles(self) -> list[str]:
        """What to call each preference in front of people."""
        return [label or wish for label, wish in zip(self.labels, self.wishes, strict=True)]

    def first_columns(self, match: int) -> tuple[int, int]:
        """A match's first column of numbers, and of text. Attributes come after the last match."""
        if self.brief:
            return OWN_NUMBERS + match, OWN_TEXTS
        return OWN_NUMBERS + MATCH_NUMBERS * match, OWN_TEXTS + MATCH_TEXTS * match

    def others_of(self, match: int) -> range:
        """The matches that may go with a preference's own."""
        if match >= len(self.many):
            return range(0)
        first = len(self.many) + sum(self.many[:match]) - match
        return range(first, first + self.many[match] - 1)

    def text(self, column: int, row: int) -> str:
        cell = column * self.size + row
        return str(self.texts[self.offsets[cell] : self.offsets[cell + 1]], "utf-8")

    def has(self, bits: int, row: int) -> bool:
        return bool(self.bits[bits * self.bit_bytes + (row >> 3)] >> (row & 7) & 1)

    def route(self, match: int, row: int) -> Route:
        if not self.route_starts:
            return ()
        cell = match * self.size + row
        start, end = memoryview(self.route_starts).cast("i")[cell : cell + 2]
        axes = memoryview(self.route_points).cast("d")[2 * start : 2 * end]
        return tuple(zip(axes[::2], axes[1::2], strict=True))

    def value(self, field: Field, row: int) -> Value | None:
        """An attribute of one hit."""
        if field.column is None or field.bits is None or not self.has(field.bits, row):
            return None
        if field.kind == "text":
            return self.text(field.column, row)
        if field.kind == "list":
            return items_of(self.text(field.column, row))
        number = self.numbers[field.column * self.size + row]
        return bool(number) if field.kind == "boolean" else number

    def values(self, field: Field) -> Sequence[Value | Route | None]:
        """A whole column, with None where it is missing."""
        if field.column is None:
            return [None] * self.size
        if field.kind == "rank":
            return range(self.first_rank, self.first_rank + self.size)
        if field.kind == "wish":
            return [self.wishes[field.column]] * self.size
        if field.kind == "route":
            return [self.route(field.column, row) or None for row in range(self.size)]
        first = field.column * self.size
        cells: list[Any]
        if field.kind in ("text", "list"):
            spans = pairwise(self.offsets[first : first + self.size + 1])
            cells = [str(self.texts[start:end], "utf-8") for start, end in spans]
            if field.kind == "list":
                cells = list(map(items_of, cells))
        else:
            numbers = self.numbers[first : first + self.size]
            cells = list(map(bool, numbers) if field.kind == "boolean" else numbers)
        if (bits := field.bits) is None:
            return cells
        return [cell if self.has(bits, row) else None for row, cell in enumerate(cells)]

    @cached_property
    def attributes(self) -> list[Field]:
        fields, bits = [], self.match_count
        numbers, texts = self.first_columns(bits)
        for name, code in zip(self.attribute_names, self.attribute_types, strict=True):
            kind = _KINDS[code & ~_ABSENT]
            if code & _ABSENT:
                fields.append(Field(name, kind, None))
                continue
            is_text = kind in ("text", "list")
            fields.append(Field(name, kind, texts if is_text else numbers, bits))
            numbers, texts, bits = numbers + (not is_text), texts + is_text, bits + 1
        return fields

    def fields(self, sort_keys: bool = False) -> list[Field]:
        """The columns of every table of hits, be it Arrow, pandas, CSV, Parquet or GeoJSON."""
        fields = list(self._own_fields(sort_keys))
        own = {field.name for field in fields}
        for field in self.attributes:
            name = field.name
            while name in own or (name != field.name and name in self.attribute_names):
                name = f"attributes.{name}"
            fields.append(field._replace(name=name))
        return fields

    def _own_fields(self, sort_keys: bool) -> Iterator[Field]:
        axes = (("x", X), ("y", Y)) if self.planar else (("lat", Y), ("lon", X))
        yield from (Field("rank", "rank", 0), Field("id", "text", ID), Field("name", "text", NAME))
        yield from (Field(name, "number", column) for name, column in (("score", SCORE), *axes))
        if sort_keys:
            yield from (Field("log_score", "key", 0), Field("total_distance", "key", 1))
        texts = [("feature_id", ID), ("name", NAME)]
        numbers = [("distance", DISTANCE), ("relevance", RELEVANCE), ("score", SCORE), *axes]
        if self.brief:
            texts, numbers = [], [("distance", 0)]
        for preference, label in enumerate(self.labels):
            own = label or f"match{preference + 1}"
            if not self.brief:
                yield Field(f"{own}_preference", "wish", preference)
            for rank, at in enumerate((preference, *self.others_of(preference)), 1):
                prefix = own if rank == 1 else f"{own}_{rank}"
                first_number, first_text = self.first_columns(at)
                for name, column in texts:
                    yield Field(f"{prefix}_{name}", "text", first_text + column, at)
                for name, column in numbers:
                    yield Field(f"{prefix}_{name}", "number", first_number + column, at)
                if self.route_starts:
                    yield Field(f"{prefix}_route", "route", at, at)
