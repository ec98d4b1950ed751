import logging
import math
import queue
import threading

import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from nearwise.v1 import data_pb2, errors_pb2, query_pb2, ranking_pb2
from nearwise_server.model import query
from nearwise_server.model.errors import Reason
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.search.search import Search
from tests.serving import PATIENCE, ask, hits_of, refusal, serving


def test_the_apis_enums_are_the_engines():
    for engine, api, prefix in (
        (query.Relevance, query_pb2.Relevance, "RELEVANCE"),
        (query.Match, query_pb2.KeywordMatch, "KEYWORD_MATCH"),
        (query.Neighborhood, query_pb2.Neighborhood, "NEIGHBORHOOD"),
        (query.Combine, query_pb2.Combine, "COMBINE"),
        (query.Algorithm, query_pb2.Algorithm, "ALGORITHM"),
        (query.Plan, ranking_pb2.Plan, "PLAN"),
    ):
        assert [(f"{prefix}_{member.name}", member) for member in engine] == api.items()[1:]
    reasons = {f"ERROR_REASON_{reason.name}" for reason in Reason}
    assert reasons == set(errors_pb2.ErrorReason.keys()[1:])


def test_a_quick_search_is_one_message(plain):
    [message] = plain.stub.Search(ask(k=1))
    assert message.header.revision
    assert [hit.rank for hit in message.hits] == [1]
    assert message.resume_token
    assert message.stats.compute_seconds > 0


def test_a_long_stream_has_one_header_and_ends_with_its_stats(plain):
    messages = list(plain.stub.Search(ask(whole_ranking=True)))
    assert len(messages) > 2
    assert [m.HasField("header") for m in messages] == [True] + [False] * (len(messages) - 1)
    assert [m.HasField("stats") for m in messages] == [False] * (len(messages) - 1) + [True]
    hits = hits_of(messages)
    assert [hit.rank for hit in hits] == list(range(1, 3001))
    assert hits[:10] == plain.hits(ask())


def test_the_first_hit_reaches_the_client_while_features_are_unexplored(monkeypatch):
    # One feature has both words and 3,000 objects beside it. Each other has one of each.
    far = 1000.0 * np.arange(1, 201)
    x = np.concatenate([np.linspace(0, 1, 3000), far])
    objects = {"id": [f"o{n}" for n in range(len(x))], "x": x, "y": 0 * x}
    features = {"id": [f"f{n}" for n in range(201)], "x": [0.0, *far], "y": [0.0] * 201}
    features["text"] = ["coffee wifi"] + ["coffee"] * 200
    collections = {
        "objects": Rows.from_columns(Kind.OBJECTS, True, objects),
        "features": Rows.from_columns(Kind.FEATURES, True, features),
    }
    received, expanded_by_first_hit, advance = threading.Event(), [], Search.advance

    def advance_only_until_a_hit_is_owed(search, *arguments):
        if expanded_by_first_hit and not received.is_set():
            return None
        found = advance(search, *arguments)
        if found and not expanded_by_first_hit:
            expanded_by_first_hit.append(search.stats().features_expanded)
        return found

    with serving(collections) as served:
        monkeypatch.setattr(Search, "advance", advance_only_until_a_hit_is_owed)
        request = ask(
            "coffee wifi",
            {"radius": 10, "relevance": "RELEVANCE_COUNT"},
            algorithm="ALGORITHM_PUBLISHED",
            whole_ranking=True,
        )
        stream = served.stub.Search(request, timeout=PATIENCE)
        assert next(stream).hits[0].id == "o0"
        received.set()
        assert expanded_by_first_hit[0] < list(stream)[-1].stats.features_expanded


def test_an_unknown_keyword_is_reported_first_with_a_suggestion(plain):
    [message] = plain.stub.Search(ask("cofee", {"literal": True}))
    assert [(u.keyword, u.suggestion) for u in message.header.unknown_keywords] == [
        ("cofee", "coffee")
    ]
    assert not message.hits
    assert message.HasField("stats")


def test_each_option_reaches_the_engine(plain):
    everything = plain.hits(ask(whole_ranking=True))

    def ids(**fields):
        return [hit.id for hit in plain.hits(ask(whole_ranking=True, **fields))]

    def where(test):
        passing = [hit.id for hit in everything if test(hit)]
        assert 0 < len(passing) < len(everything)
        return passing

    cheap = {"attribute": "price", "operator": "OPERATOR_LESS", "values": [{"number": 50}]}
    assert ids(where=[cheap]) == where(lambda hit: hit.attributes["price"].number < 50)
    box = {"west": 13.4, "south": 52.5, "east": 14, "north": 53}
    assert ids(bbox=box) == where(lambda hit: hit.lon >= 13.4 and hit.lat >= 52.5)
    assert ids(min_score=0.9) == where(lambda hit: hit.score >= 0.9)
    assert ids(ids={"values": ["flat1", "flat2"]}) == where(lambda h: h.id in ("flat1", "flat2"))
    assert ids(ids={}) == []
    last = everything[-1]
    assert ids(circle={"lat": last.lat, "lon": last.lon, "radius": 1}) == [last.id]
    assert list(plain.hits(ask(attributes={"values": ["price"]}))[0].attributes) == ["price"]
    assert not plain.hits(ask(attributes={}))[0].attributes


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        (ask(k=0), "k"),
        (ask(""), "preferences[0].keywords"),
        (ask(preference={"radius": 0}), "preferences[0].radius"),
        (ask(preference={"radius": math.nan}), "preferences[0].radius"),
        (ask(preference={"weight": 0}), "preferences[0].weight"),
        (ask(preference={"relevance": 9}), "preferences[0].relevance"),
        (ask(combine=-1), "combine"),
        (ask(where=[{"attribute": "price", "values": [{"number": 1}]}]), "where[0].operator"),
        (ask(where=[{"attribute": "price", "operator": 1, "values": [{}]}]), "where[0].values"),
        (ask(circle={"x": 1, "y": 2, "radius": 5}), "circle"),
        (ask(resume_token="nonsense"), "resume_token"),
        (query_pb2.SearchRequest(), "preferences"),
        (query_pb2.SearchRequest(preferences=[{"keywords": "park"}] * 17), "preferences"),
        (ask("x" * (9 << 20)), "request"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_naming_the_field(plain, request_, field):
    refused = refusal(plain.stub.Search, request_)
    assert (refused.code, refused.field) == (StatusCode.INVALID_ARGUMENT, field)
    assert field in refused.message


def test_an_unknown_collection_is_not_found(plain):
    refused = refusal(plain.stub.Search, ask(objects="旅館" * 5000))
    assert (refused.code, refused.reason) == (StatusCode.NOT_FOUND, "COLLECTION_NOT_FOUND")
    assert "flats" in refused.message


def test_bytes_that_are_no_request_are_refused(plain):
    search = plain.channel.unary_stream("/nearwise.v1.NearwiseService/Search")
    assert refusal(search, b"\xff\xff").code == StatusCode.INVALID_ARGUMENT


def test_search_many_answers_in_order_and_a_bad_search_fails_alone(plain):
    good = [ask("park"), ask(whole_ranking=True), *[ask(k=k) for k in range(1, 60)]]
    batches = [[good[0], ask(k=0)], [], good[1:]]
    stream = plain.stub.SearchMany(ranking_pb2.SearchManyRequest(searches=b) for b in batches)
    messages = list(stream)
    answers = [answer for message in messages for answer in message.answers]
    assert len(messages) < len(answers)
    assert [a.index for a in answers] == sorted(a.index for a in answers)
    [failed] = [answer for answer in answers if answer.HasField("error")]
    assert (failed.index, failed.error.code) == (1, StatusCode.INVALID_ARGUMENT.value[0])
    for index, request in zip([0, *range(2, 62)], good, strict=True):
        parts = [answer.response for answer in answers if answer.index == index]
        assert hits_of(parts) == plain.hits(request)
        assert parts[-1].HasField("stats")


def test_search_many_answers_without_waiting_for_more_searches(plain):
    requests = queue.SimpleQueue()
    stream = plain.stub.SearchMany(iter(requests.get, None), timeout=PATIENCE)
    for index in range(3):
        requests.put(ranking_pb2.SearchManyRequest(searches=[ask(k=1)]))
        assert next(stream).answers[0].index == index
    requests.put(None)
    assert not hits_of(answer.response for message in stream for answer in message.answers)


def test_collections_are_described(plain):
    flats, places = plain.stub.ListCollections(data_pb2.ListCollectionsRequest(words=1)).collections
    assert (flats.name, flats.kind, flats.size) == ("flats", data_pb2.KIND_OBJECTS, 3000)
    assert flats.attributes["price"] == data_pb2.ATTRIBUTE_TYPE_NUMBER
    assert (flats.extent.west, flats.extent.north) == pytest.approx((13.3, 52.6), abs=0.001)
    assert [count.word for count in places.words] == ["coffee"]


def test_health_and_reflection(plain):
    for service in ("", "nearwise.v1.NearwiseService"):
        request = health_pb2.HealthCheckRequest(service=service)
        answer = health_pb2_grpc.HealthStub(plain.channel).Check(request)
        assert answer.status == answer.SERVING
    reflected = ProtoReflectionDescriptorDatabase(plain.channel)
    assert "nearwise.v1.NearwiseService" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("nearwise.v1.ErrorDetail").package == "nearwise.v1"


def test_metrics_agree_with_the_stats_of_completed_searches(collections):
    with serving(collections) as served:
        requests = [ask(), ask("coffee wifi", k=2000), ask("park", k=1)]
        stats = [list(served.stub.Search(request))[-1].stats for request in requests]
        refusal(served.stub.Search, ask(k=0))
        for count in ("features_pruned", "features_expanded", "nn_expansions"):
            values, name = [getattr(one, count) for one in stats], f"nearwise_query_{count}"
            assert served.metric(f"{name}_count") == 3
            assert served.metric(f"{name}_sum") == sum(values)
            assert served.metric(f"{name}_bucket", le="30.0") == sum(v <= 30 for v in values)
        assert served.metric("nearwise_hits_sent_total") == 2011
        assert served.metric("nearwise_query_first_hit_seconds_count") == 3
        assert served.metric("nearwise_collection_rows", collection="flats") == 3000
        for code, count in (("OK", 3), ("InvalidArgument", 1)):
            labels = {"grpc_method": "Search", "grpc_type": "server_stream", "grpc_code": code}
            assert served.metric("grpc_server_handled_total", **labels) == count


@pytest.mark.parametrize("log_queries", [False, True])
def test_a_slow_query_is_logged_with_its_keywords_only_on_request(collections, caplog, log_queries):
    with serving(collections, slow_query=1e-9, log_queries=log_queries) as served:
        served.hits(ask("wifi"))
    [record] = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert (record.message, record.fields["hits"]) == ("slow query", 10)
    assert ("wifi" in str(record.fields)) == log_queries
