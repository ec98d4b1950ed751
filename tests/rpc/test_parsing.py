import random

import pytest
from google.protobuf.message import DecodeError

from benchmarks.fuzz import damage, mutate, sound_request
from nearwise.v1.data_pb2 import UpsertRequest
from nearwise_server.rpc import searches
from nearwise_server.rpc.wire import parsing
from tests.serving import ask, refusal

EMPTY_1, EMPTY_2 = b"\x0a\0", b"\x12\0"


@pytest.mark.parametrize(
    ("method", "entry"),
    [
        ("Search", EMPTY_1),
        ("SearchMany", EMPTY_1),
        ("Watch", EMPTY_2),
        ("Get", EMPTY_2),
        ("Upsert", EMPTY_2),
        ("Delete", EMPTY_2),
        # Spread over many small parts.
        ("Search", ask(where=[{"values": [{}] * 1000}]).SerializeToString()),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_millions_of_empty_entries_are_refused_before_parsing(plain, monkeypatch, method, entry):
    monkeypatch.setattr(parsing, "_merge", lambda *_: pytest.fail("it was parsed"))
    call = plain.channel.stream_stream(f"/nearwise.v1.NearwiseService/{method}")
    refused = refusal(call, iter([entry * (8_000_000 // len(entry))]))
    assert (refused.reason, refused.field) == ("LIMIT_EXCEEDED", "request")
    assert "over 1,000,000 entries" in refused.message


def test_a_large_search_past_its_limits_is_refused_before_it_is_copied(plain, monkeypatch):
    monkeypatch.setattr(searches, "Tokens", None)
    call = plain.channel.unary_stream("/nearwise.v1.NearwiseService/Search")
    assert refusal(call, EMPTY_1 * 100_000).field == "preferences"


def test_a_huge_map_is_refused(plain):
    request = UpsertRequest(rows=[{"attributes": {str(number): {} for number in range(40_000)}}])
    assert "attributes has over 20,000" in refusal(plain.stub.Upsert, request).message


def test_protobuf_is_given_a_large_request_in_small_pieces(plain, monkeypatch):
    sizes, merge_piece = [], parsing._merge_piece

    def record(message, piece):
        sizes.append(len(piece))
        merge_piece(message, piece)

    monkeypatch.setattr(parsing, "_merge_piece", record)
    ids = [f"flat{number}" for number in range(100_000)]
    assert plain.hits(ask(ids={"values": ids})) == plain.hits(ask())
    assert sum(sizes) > 1_000_000 and max(sizes) < 2 * parsing.PIECE_BYTES


def test_pieces_give_what_the_whole_gives(monkeypatch):
    def outcome(parse, *arguments):
        try:
            return parse(*arguments).SerializeToString(deterministic=True)
        except DecodeError:
            return None

    monkeypatch.setattr(parsing, "PIECE_BYTES", 5)
    rng, malformed = random.Random(0), 0
    for _ in range(1500):
        _, request = sound_request(rng)
        # Twice over, so that fields and map keys repeat.
        encoded = request.SerializeToString(deterministic=True)
        mutate(rng, request)
        encoded += request.SerializeToString(deterministic=True)
        if len(encoded := damage(rng, encoded) if rng.random() < 0.3 else encoded) > 50_000:
            continue
        whole = outcome(type(request).FromString, encoded)
        assert outcome(parsing.parse_in_pieces, type(request), encoded) == whole
        malformed += whole is None
    assert 100 < malformed < 500
