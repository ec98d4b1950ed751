"""What a search tells the metrics and the slow-query log."""

import logging
from time import monotonic

from google.protobuf.json_format import MessageToDict

from nearwise.v1.query_pb2 import SearchRequest
from nearwise_server.model.query import Stats
from nearwise_server.rpc.wire.responses import Ranking
from nearwise_server.settings import Settings
from nearwise_server.telemetry import metrics
from nearwise_server.telemetry.logs import log


class Report:
    __slots__ = ("_hits", "_metrics", "_request", "_settings", "arrived")

    def __init__(
        self, request: SearchRequest, arrived: float, recorder: metrics.Metrics, settings: Settings
    ):
        self._request = request
        self._metrics = recorder
        self._settings = settings
        self._hits = 0
        self.arrived = arrived

    def stepped(self, ranking: Ranking) -> None:
        record = self._metrics
        if ranking.hits and not self._hits:
            record.observe(metrics.FIRST_HIT, monotonic() - self.arrived)
        record.add(metrics.HITS_SENT, ranking.hits - self._hits)
        self._hits = ranking.hits
        if (stats := ranking.stats) is None:
            return
        record.add(metrics.QUERIES, 1, stats.plan - 1)
        record.observe(metrics.FEATURES_PRUNED, stats.features_pruned)
        record.observe(metrics.FEATURES_EXPANDED, stats.features_expanded)
        record.observe(metrics.NN_EXPANSIONS, stats.nn_expansions)
        record.observe(metrics.COMPUTE, stats.compute_seconds)
        if stats.compute_seconds >= self._settings.slow_query:
            self._log_slow(ranking, stats)

    def _log_slow(self, ranking: Ranking, stats: Stats) -> None:
        fields = stats._asdict() | {
            "plan": stats.plan.name.lower(),
            "revision": ranking.revision,
            "preferences": len(ranking.query.preferences),
            "k": ranking.query.k,
            "hits": ranking.hits,
        }
        # Keywords and regions say what somebody wants and where they are.
        if self._settings.log_queries:
            fields["request"] = MessageToDict(self._request, preserving_proto_field_name=True)
        log("slow query", logging.WARNING, **fields)
