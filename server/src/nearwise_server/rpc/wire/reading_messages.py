"""Tells the caller how its wishes were read."""

from collections.abc import Sequence
from functools import lru_cache

from nearwise.v1 import ranking_pb2
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kinds.wish_terms import How, Term
from nearwise_server.model.query import Query
from nearwise_server.model.rows import Kind
from nearwise_server.rpc.wire.hit_encoding import field_header
from nearwise_server.search.matching.readings import Reading

_MAX_SUGGESTIONS = 3


def encoded_readings(readings: Sequence[Reading]) -> bytes:
    """A `SearchHeader` that has only its readings."""
    encoded = [b"".join(map(_encoded, reading.terms)) for reading in readings]
    field = ranking_pb2.SearchHeader.READINGS_FIELD_NUMBER
    return b"".join([field_header(field, len(each)) + each for each in encoded])


@lru_cache(2048)
def _encoded(term: Term) -> bytes:
    """A `Reading` of that term alone. Several, end to end, are a reading of them all."""
    reading = ranking_pb2.Reading()
    _fill(reading.terms.add(), term)
    return reading.SerializeToString()


def _fill(message: ranking_pb2.Term, term: Term) -> None:
    message.text, message.meaning, message.places = term.text, term.meaning, term.places
    message.how = ranking_pb2.How.ValueType(term.how)
    for alternative in term.alternatives:
        _fill(message.alternatives.add(), alternative)


def suggestions(snapshot: Snapshot, query: Query, readings: Sequence[Reading]) -> dict[str, str]:
    """For unknown words, as typed. Takes milliseconds for each, so it is not for the event loop."""
    found: dict[str, str] = {}
    for preference, reading in zip(query.preferences, readings, strict=True):
        for term in reading.missing:
            is_word = term.how == How.UNKNOWN and " " not in term.meaning
            if is_word and term.text not in found and len(found) < _MAX_SUGGESTIONS:
                features = snapshot.collection(preference.features, Kind.FEATURES)
                found[term.text] = features.suggest(term.text) or ""
    return found
