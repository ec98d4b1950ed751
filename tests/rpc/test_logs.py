import logging

import grpc
import pytest

from nearwise_server.rpc import searches
from tests.serving import ask, serving

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_slow_and_failed_calls_are_logged_with_the_callers_ids(collections, caplog, monkeypatch):
    metadata = [("x-request-id", "r" * 1000), ("traceparent", TRACE), ("other", "secret")]
    with serving(collections, slow_query=1e-9) as served, caplog.at_level(logging.WARNING):
        list(served.stub.Search(ask(), metadata=metadata))
        monkeypatch.setattr(searches, "query_of", None)
        with pytest.raises(grpc.RpcError):
            list(served.stub.Search(ask(), metadata=metadata))
    assert [record.message for record in caplog.records] == ["slow query", "call failed"]
    expected = {"method": "Search", "request_id": "r" * 128, "traceparent": TRACE}
    for record in caplog.records:
        assert expected.items() <= record.fields.items()
        assert "secret" not in str(record.fields)
