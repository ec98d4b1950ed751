"""The Search and SearchMany calls."""

from collections.abc import Awaitable
from contextlib import ExitStack
from functools import partial
from time import monotonic

from nearwise.v1.query_pb2 import SearchRequest
from nearwise.v1.ranking_pb2 import SearchManyRequest
from nearwise_server.model.errors import UserError
from nearwise_server.rpc.answers import Answers
from nearwise_server.rpc.calls import Call
from nearwise_server.rpc.revisions import Revisions
from nearwise_server.rpc.runner import Runner
from nearwise_server.rpc.scheduling.lanes import Lane, Lanes
from nearwise_server.rpc.scheduling.places import Places
from nearwise_server.rpc.search_recorder import SearchRecorder
from nearwise_server.rpc.wire.limits import SMALL_ANSWER_BYTES
from nearwise_server.rpc.wire.parsing import PIECE_BYTES
from nearwise_server.rpc.wire.query_messages import query_of
from nearwise_server.rpc.wire.responses import Responses
from nearwise_server.rpc.wire.resume_tokens import Tokens
from nearwise_server.settings import Settings
from nearwise_server.telemetry import metrics

_SMALL_K = 1000
# How long SearchMany gathers answers before it sends them and lets other calls in.
_TURN_SECONDS = 0.002


class Searches:
    def __init__(
        self,
        settings: Settings,
        revisions: Revisions,
        lanes: Lanes,
        runner: Runner,
        counters: metrics.Metrics,
    ):
        self._settings = settings
        self._revisions = revisions
        self._lanes = lanes
        self._runner = runner
        self._metrics = counters
        self._places = Places(settings.max_streams)

    @property
    def streams(self) -> int:
        return len(self._places.held)

    async def search(self, call: Call) -> bytes:
        request = call.request(SearchRequest)
        # What it may send before it counts as a stream. One that is bound to be long has none, so
        # that a refusal comes before its first hit.
        allowance = SMALL_ANSWER_BYTES
        if request.whole_ranking or request.k > _SMALL_K:
            self._lanes.admit(Lane.LONG)
            allowance = 0
        if call.started < self._lanes.rest_ends:
            self._lanes.admit(Lane.SHORT)
            await self._lanes.take(Lane.SHORT)
        recorder = SearchRecorder(call, request, call.started, self._metrics, self._settings)
        responses, message = await self._start(call, request, recorder)
        if responses.stats is not None:
            return message
        deadline, place = self._deadline(call, recorder.arrived), None
        with ExitStack() as stack:

            async def send(message: bytes) -> None:
                nonlocal allowance, place
                if 0 <= allowance < len(message):
                    place = stack.enter_context(self._places.place(call.peer))
                allowance -= len(message)
                if message:
                    sending = call.send(message)
                    await (place.wait(sending, deadline) if place else sending)

            return await self._runner.finish(responses, message, send, deadline, recorder)

    async def search_many(self, call: Call) -> None:
        with self._places.place(call.peer) as place:

            def for_client[T](step: Awaitable[T]) -> Awaitable[T]:
                return place.wait(step, self._deadline(call, monotonic()))

            answers = Answers(lambda message: for_client(call.send(message)))
            while (batch := await for_client(call.read(SearchManyRequest))) is not None:
                turn_ends = monotonic() + _TURN_SECONDS
                for request in batch.searches:
                    if monotonic() > turn_ends or answers.full:
                        self._lanes.worked_since(monotonic() - _TURN_SECONDS)
                        await answers.flush()
                        await self._lanes.take(Lane.SHORT)
                        turn_ends = monotonic() + _TURN_SECONDS
                    await self._answer(request, answers, call)
                await answers.flush()

    async def _answer(self, request: SearchRequest, answers: Answers, call: Call) -> None:
        recorder = SearchRecorder(call, request, monotonic(), self._metrics, self._settings)
        try:
            responses, message = await self._start(call, request, recorder)
            if responses.stats is None:
                deadline = self._deadline(call, recorder.arrived)
                message = await self._runner.finish(
                    responses, message, answers.send, deadline, recorder
                )
            answers.end(message)
        except UserError as error:
            self._metrics.refused(error.reason)
            answers.fail(error)

    async def _start(
        self, call: Call, request: SearchRequest, recorder: SearchRecorder
    ) -> tuple[Responses, bytes]:
        revisions, after = self._revisions, None
        snapshot = await revisions.at_least(request.min_revision)
        large = call.is_large and request.ByteSize() > PIECE_BYTES
        # Before the request is copied for its tokens, so that one past the limits never is.
        query = await call.off_the_loop(partial(query_of, request, snapshot)) if large else None
        tokens = Tokens(request, revisions.identity)
        if request.resume_token:
            after = tokens.read(request.resume_token)
            snapshot = await revisions.resumed(
                after.revision, after.stamp, request.allow_newer_revision, request.min_revision
            )
            if large:
                query = await call.off_the_loop(partial(query_of, request, snapshot))
        query = query or query_of(request, snapshot)
        responses = await self._runner.open(snapshot, query, tokens, after)
        if responses.unknown_keywords:
            await self._runner.suggest(responses)
        return responses, self._runner.step(responses, monotonic(), recorder)

    def _deadline(self, call: Call, start: float) -> float:
        """gRPC enforces the caller's own deadline."""
        seconds = self._settings.max_deadline
        if not call.has_deadline:
            seconds = min(seconds, self._settings.default_deadline)
        return start + seconds
