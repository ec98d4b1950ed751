"""From `Condition` messages to the engine's conditions."""

from collections.abc import Sequence

from nearwise.v1 import common_pb2, query_pb2
from nearwise_server.model import limits
from nearwise_server.model.errors import invalid
from nearwise_server.model.limits import check_size
from nearwise_server.model.query import Condition, Operator
from nearwise_server.model.rows import Value
from nearwise_server.rpc.wire.enum_fields import member

_OPERATORS: dict[int, Operator] = {
    query_pb2.Operator.Value(f"OPERATOR_{operator.name}"): operator for operator in Operator
}


def conditions_of(messages: Sequence[query_pb2.Condition], field: str) -> list[Condition]:
    check_size(field, len(messages), limits.MOST_CONDITIONS, "entries")
    conditions = []
    for index, message in enumerate(messages):
        path = f"{field}[{index}]."
        check_size(path + "values", len(message.values), limits.MOST_VALUES, "entries")
        values = [value for value in map(value_of, message.values) if value is not None]
        if len(values) < len(message.values):
            raise invalid(path + "values", None, "numbers, texts or booleans")
        operator = member(_OPERATORS, message.operator, path + "operator")
        conditions.append(Condition(message.attribute, operator, values))
    return conditions


def value_of(message: common_pb2.Value) -> Value | None:
    kind = message.WhichOneof("kind")
    return getattr(message, kind) if kind else None
