"""What a search tells the metrics and the slow-query log."""

import logging
from time import monotonic

from google.protobuf.json_format import MessageToDict

from nearwise.v1.query_pb2 import SearchRequest
from nearwise_server.model.query import Stats
from nearwise_server.rpc.calls import Call
from nearwise_server.rpc.wire.responses import Responses
from nearwise_server.settings import Settings
from nearwise_server.telemetry import metrics
from nearwise_server.telemetry.logs import log


class SearchRecorder:
    __slots__ = ("_call", "_hits", "_metrics", "_request", "_settings", "arrived")

    def __init__(
        self,
        call: Call,
        request: SearchRequest,
        arrived: float,
        counters: metrics.Metrics,
        settings: Settings,
    ):
        self._call = call
        self._request = request
        self._metrics = counters
        self._settings = settings
        self._hits = 0
        self.arrived = arrived

    def stepped(self, responses: Responses) -> None:
        record = self._metrics
        if responses.hits and not self._hits:
            record.observe(metrics.FIRST_HIT, monotonic() - self.arrived)
        record.add(metrics.HITS_SENT, responses.hits - self._hits)
        self._hits = responses.hits
        if (stats := responses.stats) is None:
            return
        record.add(metrics.QUERIES, 1, stats.plan - 1)
        record.observe(metrics.FEATURES_PRUNED, stats.features_pruned)
        record.observe(metrics.FEATURES_EXPANDED, stats.features_expanded)
        record.observe(metrics.NN_EXPANSIONS, stats.nn_expansions)
        record.observe(metrics.JUNCTIONS_SETTLED, stats.junctions_settled)
        record.observe(metrics.COMPUTE, stats.compute_seconds)
        if stats.compute_seconds >= self._settings.slow_query:
            self._log_slow(responses, stats)

    def _log_slow(self, responses: Responses, stats: Stats) -> None:
        fields = stats._asdict() | {
            "plan": stats.plan.name.lower(),
            "revision": responses.revision,
            "preferences": len(responses.query.preferences),
            "k": responses.query.k,
            "hits": responses.hits,
        }
        # Keywords and regions say what somebody wants and where they are.
        if self._settings.log_queries:
            fields["request"] = MessageToDict(self._request, preserving_proto_field_name=True)
        log("slow query", logging.WARNING, **fields, **self._call.log_fields())
