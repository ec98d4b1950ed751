"""Sends seeded malformed and extreme requests to a server of our own, under a memory cap.

    python -m benchmarks.fuzz --requests 10000

Each starts sound. Then some of its fields get extreme values, or its bytes are damaged.
"""

import argparse
import math
import random
import resource
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import grpc
import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from benchmarks.harness import health_check, print_table, running_server
from nearwise.v1 import data_pb2, query_pb2, ranking_pb2
from nearwise.v1.service_pb2_grpc import NearwiseServiceStub
from nearwise_server.model.streets import STREETS_SCHEMA, Streets
from nearwise_server.store import open_store

# A bug, a hang and a crash.
FAILURES = {"INTERNAL", "UNKNOWN", "DEADLINE_EXCEEDED", "UNAVAILABLE"}
HANG_SECONDS = 30

DOUBLES = [0, -0.0, 1, -1, 0.5, 90, -90, 180, -180, 500, 5e-324, 1e-30, 1e15, 1e30, 1.7e308]
DOUBLES += [math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 1000, 1001, 2**31 - 1, -(2**31)]
TEXTS = [
    "",
    " ",
    "\0",
    "\n\x1b[2J",
    "'\"\\%s{0}",
    "../..",
    "ﷺ" * 1300,
    "咖啡馆",
    "é" + "\u0301" * 999,
]
TEXTS += [
    "flats",
    "places",
    "streets",
    "price",
    "open",
    "note",
    "extras",
    "id",
    "name",
    "2027-03-01",
    "stars",
    "coffee",
    "coffee wifi park",
    "cofee",
]
TEXTS += ["f1", "p1", "x" * 1025, "x" * (2 << 20), " ".join(f"w{n}" for n in range(65))]
SHAPES = [
    "POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))",
    "POLYGON ((179 89, -179 89, -179 90, 179 89))",
    "POLYGON ((0 0, 0 0, 0 0, 0 0))",
    "POLYGON EMPTY",
    "LINESTRING (0 0, nan inf)",
    "LINESTRING (-1e300 0, 1e300 1)",
    "LINESTRING Z (0 0 0, 0.1 0.1 1)",
    "CIRCULARSTRING (0 0, 1 1, 2 0)",
    "GEOMETRYCOLLECTION (POINT (1 1), LINESTRING EMPTY, LINESTRING (0 0, 0 0))",
    "GEOMETRYCOLLECTION (" * 100_000 + "POINT (1 1)" + ")" * 100_000,
    '{"type": "Polygon", "coordinates": [[]]}',
    '{"type": "Point", "coordinates": ' + "[" * 100_000 + "]" * 100_000 + "}",
    '{"type": "GeometryCollection", "x": "]}", "geometries": [' * 50_000 + "]}" * 50_000,
    "010700000001000000" * 100_000,
    "0102000000ffffff7f",
]


def row(rng: random.Random, row_id: str) -> data_pb2.Row:
    attributes = {
        "price": {"number": rng.randrange(100)},
        "stars": {"number": rng.random()},
        "open": {"boolean": rng.random() < 0.5},
        "note": {"text": rng.choice("abc")},
        "extras": {"list": {"values": rng.sample("abc", 2)}},
    }
    text = rng.choice(["coffee", "coffee wifi", "park"])
    return data_pb2.Row(
        id=row_id, lat=rng.random(), lon=rng.random(), text=text, attributes=attributes
    )


def store_with_streets(folder: Path) -> str:
    """A grid over the square in which the rows lie."""
    segments = [
        (10 * x + y, 10 * (x + dx) + y + dy, x / 8, y / 8, (x + dx) / 8, (y + dy) / 8, x != 3)
        for x, y, (dx, dy) in product(range(8), range(8), [(0, 1), (1, 0)])
    ]
    table = pa.table(list(zip(*segments, strict=True)), schema=STREETS_SCHEMA)
    with open_store(path := str(folder / "store"), create=True) as store:
        store.import_rows("streets", Streets(table), replace=False)
    return path


def seed_store(channel: grpc.Channel) -> None:
    stub, rng = NearwiseServiceStub(channel), random.Random(0)
    for name, kind in (("flats", "KIND_OBJECTS"), ("places", "KIND_FEATURES")):
        stub.CreateCollection(data_pb2.CreateCollectionRequest(name=name, kind=kind))
        rows = [row(rng, f"{name[0]}{number}") for number in range(500)]
        stub.Upsert(data_pb2.UpsertRequest(collection=name, rows=rows))


def sound_request(rng: random.Random) -> tuple[str, Message]:
    condition = {"attribute": "price", "operator": "OPERATOR_LESS", "values": [{"number": 60}]}
    preferences = [
        {"keywords": keywords, "features": "places", "where": rng.choice([[], [condition]])}
        for keywords in rng.sample(["coffee wifi", "park", "coffee"], rng.randint(1, 3))
    ]
    either = [
        {"attribute": "extras", "operator": "OPERATOR_HAS", "values": [{"text": "a"}]},
        {"attribute": "note", "operator": "OPERATOR_LESS", "values": [{"number": 1}]},
        {"attribute": "id", "operator": "OPERATOR_IN", "values": [{"text": "f1"}]},
        {"attribute": "name", "operator": "OPERATOR_MISSING"},
    ]
    walk = rng.random() < 0.4
    search = query_pb2.SearchRequest(
        walk=walk,
        routes=walk and rng.random() < 0.5,
        objects="flats",
        preferences=preferences,
        where=rng.choice([[], [condition], [{"any_of": {"conditions": either}}]]),
        within=rng.choice([None, None, "POLYGON ((0 0, 1 0, 1 1, 0 0))"]),
    )
    collection = rng.choice(["flats", "places"])
    rows = [row(rng, f"new{number}") for number in rng.sample(range(50), 2)]
    updates = [{"row": row(rng, row_id), "remove": ["name"]} for row_id in ("f1", "p1")]
    return rng.choice(
        [
            *[("Update", data_pb2.UpdateRequest(collection=collection, rows=updates))] * 2,
            *[("Search", search)] * 8,
            *[("Upsert", data_pb2.UpsertRequest(collection=collection, rows=rows))] * 4,
            ("SearchMany", ranking_pb2.SearchManyRequest(searches=[search, search])),
            ("Watch", ranking_pb2.WatchRequest(search=search, changes=True)),
            ("ListCollections", data_pb2.ListCollectionsRequest()),
            ("Get", data_pb2.GetRequest(collection=collection, ids=["f1", rows[0].id])),
            ("Delete", data_pb2.DeleteRequest(collection=collection, ids=[rows[0].id])),
            ("CreateCollection", data_pb2.CreateCollectionRequest(name="spare", kind=1)),
            ("DropCollection", data_pb2.DropCollectionRequest(name="spare")),
        ]
    )


def extreme_value(rng: random.Random, field: FieldDescriptor) -> object:
    if field.name == "min_revision":
        # A revision to come is waited for, which is right but slow.
        return 1
    if field.name in ("shape", "within"):
        return rng.choice(SHAPES)
    if field.containing_type.name == "DropCollectionRequest":
        return rng.choice([text for text in TEXTS if text not in ("flats", "places", "streets")])
    return rng.choice(
        {
            field.TYPE_BYTES: [b"", b"\x01\x01\x00\x00\x00" + bytes(16), b"\xff" * 100],
            field.TYPE_DOUBLE: DOUBLES,
            field.TYPE_STRING: TEXTS,
            field.TYPE_BOOL: [True, False],
            field.TYPE_ENUM: [-1, 0, 1, 2, 2, 3, 3, 7, 8, 9, 10, 99],
            field.TYPE_INT32: INTEGERS,
            field.TYPE_INT64: [*INTEGERS, 2**63 - 1, -(2**63)],
        }[field.type]
    )


def mutate(rng: random.Random, message: Message) -> None:
    """Give one field, at any depth, an extreme value or an extreme number of values."""
    nested = [field for field, _ in message.ListFields() if field.message_type]
    field = rng.choice(nested if nested and rng.random() < 0.5 else message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        mutate(rng, value[rng.choice(TEXTS)])
    elif not hasattr(value, "extend"):
        if field.message_type:
            mutate(rng, value)
        else:
            setattr(message, field.name, extreme_value(rng, field))
    elif value and rng.random() < 0.1:
        size = len(value[0]) if isinstance(value[0], str) else value[0].ByteSize()
        count = rng.choice(
            [0, 16, 17, 65] * 4 + ([10_001, 100_001] if field.name != "searches" else [])
        )
        copies = [value[0]] * min(count, (20 << 20) // (size + 1))
        del value[:]
        value.extend(copies)
    elif field.message_type:
        mutate(rng, rng.choice(value) if value else value.add())
    else:
        value.append(extreme_value(rng, field))


def damage(rng: random.Random, encoded: bytes) -> bytes:
    at = rng.randrange(len(encoded) + 1)
    noise = rng.randbytes(rng.randint(1, 4))
    if rng.random() < 0.01:
        # Millions of empty sub-messages: the most memory that parsing can be made to take.
        return rng.choice([b"\x0a\0", b"\x12\0"]) * rng.choice([4_000_000, 8_000_000])
    return rng.choice([encoded[:at], encoded[:at] + noise + encoded[at + len(noise) :], noise])


def outcome(channel: grpc.Channel, method: str, request: bytes) -> str:
    # On the wire every kind of call is a stream each way.
    call = channel.stream_stream(f"/nearwise.v1.NearwiseService/{method}")
    responses = call(iter([request]), timeout=HANG_SECONDS)
    try:
        for _ in responses:
            if method == "Watch":
                responses.cancel()
                break
    except grpc.RpcError as error:
        # Damaged bytes can come to ask for a future revision.
        return "NOT_REACHED" if "only reached" in error.details() else error.code().name
    return "OK"


def fuzz(channel: grpc.Channel, requests: int, seed: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for number in range(requests):
        rng = random.Random(f"{seed}-{number}")
        method, request = sound_request(rng)
        for _ in range(rng.randint(1, 3)):
            mutate(rng, request)
        encoded = request.SerializeToString(deterministic=True)
        result = outcome(channel, method, damage(rng, encoded) if rng.random() < 0.15 else encoded)
        outcomes[result] += 1
        if result in FAILURES:
            print(f"request {number}, {method}: {result}\n{encoded[:500]!r}", file=sys.stderr)
            if result == "UNAVAILABLE":
                break
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory-mib", type=int, default=4096, help="cap on the data segment")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server("--store", store_with_streets(Path(folder))) as server,
        grpc.insecure_channel(server.address, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        cap = arguments.memory_mib << 20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        seed_store(channel)
        outcomes = fuzz(channel, arguments.requests, arguments.seed)
        print_table(
            "Malformed and extreme requests", ["status", "requests"], outcomes.most_common()
        )
        if FAILURES & outcomes.keys() or not health_check(channel)():
            sys.exit("The server crashed, hung or failed inside.")


if __name__ == "__main__":
    main()
