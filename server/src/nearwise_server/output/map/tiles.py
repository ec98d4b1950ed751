"""Pictures of a map, from a server that the user names."""

import re
from typing import NamedTuple, Self

from nearwise_server.model.errors import invalid

# The origin goes into the page's security policy, so it can hold nothing but a host and a port.
_TEMPLATE = re.compile(r"(https?://[A-Za-z0-9.-]+(?::[0-9]+)?)/(?:[^\s{}]|\{[xyz]\})*")


class Tiles(NamedTuple):
    template: str
    origin: str
    credit: str

    @classmethod
    def parse(cls, template: str, credit: str) -> Self:
        parts = _TEMPLATE.fullmatch(template)
        if not parts or not all(mark in template for mark in ("{z}", "{x}", "{y}")):
            allowed = "like https://HOST/{z}/{x}/{y}.png, with nothing else in braces"
            raise invalid("--map-tiles", template, allowed)
        if not credit.strip():
            raise invalid("--map-credit", None, "the credit that the tiles' provider asks for")
        return cls(template, parts[1], credit)
