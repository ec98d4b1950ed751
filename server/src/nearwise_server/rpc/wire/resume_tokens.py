"""Resume tokens: a place in one query's ranking at one revision."""

import json
import math
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Final, NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from nearwise.v1 import query_pb2
from nearwise_server.kinds.wish_terms import Choice, How
from nearwise_server.model.errors import Reason, UserError, invalid
from nearwise_server.model.limits import MOST_KEYWORD_BYTES
from nearwise_server.model.query import SortKey
from nearwise_server.search.wishes import Choices

# Revision, rank, log score and distance. A checksum comes first, and the id last.
_LAYOUT = struct.Struct("<QIdd")
_CHECKSUM_BYTES = 8
_MOST_CHOICE_BYTES = 1 << 20
_LEAVE_THE_RANKING_ALONE: Final = (
    "limit",
    "algorithm",
    "attributes",
    "columns",
    "total",
    "routes",
    "brief",
    "resume_token",
    "allow_newer_revision",
    "min_revision",
)
# Added to the rank for a store's revision, whose stamp and a space then come before the id.
_STAMPED = 1 << 31
# Added to the rank where the data decided a reading. A line of JSON with the choices comes first.
_CHOSEN = 1 << 30


class Place(NamedTuple):
    revision: int
    stamp: str
    rank: int
    key: SortKey
    choices: Choices


def expired(revision: int, newest: int) -> UserError:
    message = (
        f"resume_token is for revision {revision}, which has expired; start again, or set"
        f" allow_newer_revision to go on at revision {newest}"
    )
    return UserError(message, Reason.REVISION_EXPIRED, "resume_token")


class Tokens:
    """Makes and reads one query's tokens.

    The checksum is seeded with a hash of the query and the store, so one test refuses a damaged
    token and one that belongs elsewhere. It is no signature: a forger can only skip hits.
    """

    __slots__ = ("_seed",)

    def __init__(self, request: query_pb2.SearchRequest, store_identity: bytes):
        ranking = query_pb2.SearchRequest()
        ranking.CopyFrom(request)
        for field in _LEAVE_THE_RANKING_ALONE:
            ranking.ClearField(field)
        for preference in ranking.preferences:
            preference.label = ""
        self._seed = xxh3_64_intdigest(store_identity + ranking.SerializeToString())

    def write(
        self, revision: int, stamp: str, rank: int, key: SortKey, choices: Choices = ()
    ) -> str:
        rank, text = (rank | _STAMPED, f"{stamp} {key.id}") if stamp else (rank, key.id)
        if choices:
            rank, text = rank | _CHOSEN, f"{json.dumps(choices, separators=(',', ':'))}\n{text}"
        body = _LAYOUT.pack(revision, rank, key.log_score, key.distance) + text.encode()
        return urlsafe_b64encode(xxh3_64_digest(body, self._seed) + body).decode().rstrip("=")

    def read(self, token: str) -> Place:
        try:
            decoded = urlsafe_b64decode(token + "==")
            checksum, body = decoded[:_CHECKSUM_BYTES], decoded[_CHECKSUM_BYTES:]
            revision, rank, log_score, distance = _LAYOUT.unpack_from(body)
            text = body[_LAYOUT.size :].decode()
            choices, text = text.split("\n", 1) if rank & _CHOSEN else ("", text)
            stamp, last_id = text.split(" ", 1) if rank & _STAMPED else ("", text)
            possible = not math.isnan(log_score) and distance >= 0
            if possible and checksum == xxh3_64_digest(body, self._seed):
                key = SortKey(log_score, distance, last_id)
                return Place(revision, stamp, rank & ~(_STAMPED | _CHOSEN), key, _choices(choices))
        except ValueError, TypeError, RecursionError, struct.error:
            pass
        raise invalid("resume_token", token, "from an answer to the same query on the same data")


def _choices(text: str) -> Choices:
    if len(text) > _MOST_CHOICE_BYTES:
        raise ValueError(len(text))
    return tuple(tuple(_choice(*each) for each in listed) for listed in json.loads(text or "[]"))


def _choice(start: object, end: object, how: int, word: object) -> Choice:
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(word, str)):
        raise TypeError
    # A lone surrogate fails to encode.
    if not 0 <= start < end <= MOST_KEYWORD_BYTES or len(word.encode()) > MOST_KEYWORD_BYTES:
        raise ValueError
    return Choice(start, end, How(how), word)
