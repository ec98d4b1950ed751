"""gRPC metadata, checked here because gRPC's own errors name no key and can show a secret."""

import re
from collections.abc import Iterable, Mapping

from nearwise import _checks as check
from nearwise.errors import InvalidArgumentError

Metadata = Mapping[str, str | bytes] | Iterable[tuple[str, str | bytes]]
Pairs = tuple[tuple[str, str | bytes], ...]

_SHAPE = "a dict or a list of (key, value)"


def pairs_of(metadata: Metadata) -> Pairs:
    entries = metadata.items() if isinstance(metadata, Mapping) else metadata
    if isinstance(entries, str | bytes) or not isinstance(entries, Iterable):
        raise check.wrong_type("metadata", type(metadata), _SHAPE)
    return tuple(map(_pair, entries))


def _pair(entry: object) -> tuple[str, str | bytes]:
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise check.wrong_type("an entry of metadata", type(entry), "(key, value)")
    key, value = entry
    if not isinstance(key, str) or not re.fullmatch(r"(?ai)(?!grpc-)[0-9a-z_.-]+", key):
        allowed = "ASCII letters, digits, '-', '_' and '.', and not start with 'grpc-'"
        raise check.invalid("a key of metadata", key, allowed)
    key = key.lower()
    if key.endswith("-bin"):
        if isinstance(value, bytes):
            return key, value
    elif isinstance(value, str) and re.fullmatch(r"[ -~]*", value):
        return key, value
    raise InvalidArgumentError(
        f"metadata[{key!r}] must be printable ASCII, or bytes if the key ends in '-bin'",
        "invalid_field",
        "metadata",
    )
