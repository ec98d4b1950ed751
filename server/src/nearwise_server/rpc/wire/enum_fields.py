"""From an enum field's number to the engine's choice."""

from collections.abc import Mapping
from enum import Enum

from nearwise_server.model.errors import invalid


def member[T: Enum](members: Mapping[int, T], number: int, field: str) -> T:
    if number not in members:
        names = (f"{key} ({choice.name})" for key, choice in members.items())
        raise invalid(field, number, "one of " + ", ".join(names).lower())
    return members[number]
