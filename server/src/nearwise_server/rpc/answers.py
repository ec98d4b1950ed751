"""Gathers the answers of a SearchMany stream into few messages."""

from collections.abc import Awaitable, Callable

from nearwise.v1.ranking_pb2 import Answer, SearchManyResponse
from nearwise_server.model.errors import UserError
from nearwise_server.rpc.wire.hit_encoding import field_header
from nearwise_server.rpc.wire.refusals import status_of

_FULL_BYTES = 256 << 10


class Answers:
    def __init__(self, send: Callable[[bytes], Awaitable[None]]):
        self._send = send
        self._index = 0
        self._message = bytearray()

    @property
    def full(self) -> bool:
        return len(self._message) > _FULL_BYTES

    async def send(self, response: bytes) -> None:
        """A search is taking its time: neither its hits nor earlier answers wait for the rest."""
        if response:
            self._add(Answer.RESPONSE_FIELD_NUMBER, response)
        await self.flush()

    def end(self, response: bytes) -> None:
        self._add(Answer.RESPONSE_FIELD_NUMBER, response)
        self._index += 1

    def fail(self, error: UserError) -> None:
        self._add(Answer.ERROR_FIELD_NUMBER, status_of(error).SerializeToString())
        self._index += 1

    async def flush(self) -> None:
        if self._message:
            message, self._message = bytes(self._message), bytearray()
            await self._send(message)

    def _add(self, field_number: int, result: bytes) -> None:
        answer = Answer(index=self._index).SerializeToString() + _nested(field_number, result)
        self._message += _nested(SearchManyResponse.ANSWERS_FIELD_NUMBER, answer)


def _nested(field_number: int, message: bytes) -> bytes:
    return field_header(field_number, len(message)) + message
