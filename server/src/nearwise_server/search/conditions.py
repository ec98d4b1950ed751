"""Conditions on attributes. Each becomes a list of intervals over a column of numbers."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.segment import Column, Segment
from nearwise_server.kernel.compiler import inline
from nearwise_server.kernel.structs import Floats, Struct
from nearwise_server.model.errors import invalid
from nearwise_server.model.limits import MOST_CONDITIONS, MOST_VALUES, check_size
from nearwise_server.model.query import Condition, Operator
from nearwise_server.model.rows import AttributeType, Value

_LISTS = (Operator.IN, Operator.NOT_IN)
_EQUALITIES = (Operator.EQUAL, Operator.NOT_EQUAL, *_LISTS)
_EXPECTED = {
    AttributeType.NUMBER: "a finite number",
    AttributeType.TEXT: "text",
    AttributeType.BOOLEAN: "true or false",
}


class Intervals(Struct):
    numbers: Floats
    # Rising. A number passes if an odd count of the edges lie at or below it, which NaN never does.
    edge_count: int
    edges: Floats


class Filter(Struct):
    count: int
    conditions: list[Intervals]


NO_FILTER = Filter(count=0, conditions=[])


@inline
def passes(where: Filter, row: int) -> bool:
    for index in range(where.count):
        condition = where.conditions[index]
        number, low, high = condition.numbers[row], 0, condition.edge_count
        while low < high:
            middle = (low + high) >> 1
            if condition.edges[middle] <= number:
                low = middle + 1
            else:
                high = middle
        if not low & 1:
            return False
    return True


@inline
def could_pass(where: Filter, start: int, end: int) -> bool:
    """A quick test of many rows, against only each condition's outermost edges."""
    for index in range(where.count):
        condition = where.conditions[index]
        numbers, count, within = condition.numbers, condition.edge_count, 0
        low = condition.edges[0] if count else np.inf
        high = condition.edges[count - 1] if count and not count & 1 else np.inf
        for row in range(start, end):
            within += (numbers[row] >= low) & (numbers[row] < high)
        if not within:
            return False
    return True


def attribute_type(collection: Collection, attribute: str, field: str) -> AttributeType:
    if attribute not in collection.attribute_types:
        known = ", ".join(sorted(collection.attribute_types))[:1000] or "it has none"
        raise invalid(field, attribute, f"an attribute of {collection.name} ({known})")
    return collection.attribute_types[attribute]


def check_conditions(conditions: Sequence[Condition], collection: Collection, field: str) -> None:
    check_size(field, len(conditions), MOST_CONDITIONS, "conditions")
    for number, (attribute, operator, values) in enumerate(conditions):
        at = f"{field}[{number}]"
        held = attribute_type(collection, attribute, f"{at}.attribute")
        check_size(f"{at}.values", len(values), MOST_VALUES, "values")
        if operator not in _LISTS and len(values) != 1:
            raise invalid(f"{at}.values", list(values), f"one value for {operator}")
        if held == AttributeType.BOOLEAN and operator not in _EQUALITIES:
            raise invalid(f"{at}.operator", str(operator), f"=, !=, in or not in for {attribute}")
        for value in values:
            if _type_of(value) != held:
                raise invalid(f"{at}.values", value, f"{_EXPECTED[held]}, as {attribute} is")


def _type_of(value: Value) -> AttributeType | None:
    if isinstance(value, bool):
        return AttributeType.BOOLEAN
    if isinstance(value, str):
        return AttributeType.TEXT
    return AttributeType.NUMBER if math.isfinite(value) else None


def build_filter(conditions: Sequence[Condition], segment: Segment) -> Filter:
    if not conditions:
        return NO_FILTER
    built = []
    for attribute, operator, values in conditions:
        column = segment.column(attribute)
        edges = np.array(
            _edges(operator, sorted({_span(column, value) for value in values})), float
        )
        built.append(Intervals(numbers=column.numbers, edge_count=len(edges), edges=edges))
    return Filter(count=len(built), conditions=built)


def _span(column: Column, value: Value) -> tuple[float, float]:
    """The least number that is not below the value, and the least that is above it."""
    if not isinstance(value, str):
        return float(value), math.nextafter(value, math.inf)
    if column.texts is None:
        return 0, 0
    return bisect_left(column.texts, value, key=str), bisect_right(column.texts, value, key=str)


def _edges(operator: Operator, spans: list[tuple[float, float]]) -> list[float]:
    equal = [edge for span in spans for edge in span]
    match operator:
        case Operator.EQUAL | Operator.IN:
            return equal
        case Operator.NOT_EQUAL | Operator.NOT_IN:
            return [-math.inf, *equal]
        case Operator.LESS:
            return [-math.inf, equal[0]]
        case Operator.LESS_OR_EQUAL:
            return [-math.inf, equal[1]]
        case Operator.GREATER:
            return [equal[1]]
        case Operator.GREATER_OR_EQUAL:
            return [equal[0]]
