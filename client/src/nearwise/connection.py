"""How both clients reach a server: address, TLS, token, keepalive and time limits."""

import ipaddress
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from nearwise import _checks as check
from nearwise._metadata import Metadata, Pairs, pairs_of
from nearwise.errors import InvalidArgumentError

DEFAULT_ADDRESS = "127.0.0.1:50051"

# A server answers CANCELLED only to a call that reached it as it stopped, and that it never began.
# So even a write is safe to send again.
_RETRY_POLICY = {
    "retryableStatusCodes": ["CANCELLED"],
    "maxAttempts": 3,
    "initialBackoff": "0.05s",
    "maxBackoff": "0.2s",
    "backoffMultiplier": 2,
}
_METHOD_CONFIG = {
    "name": [{"service": "nearwise.v1.NearwiseService"}],
    "retryPolicy": _RETRY_POLICY,
}
_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
    # gRPC's own backoff grows to two minutes, long after a restarted server is back.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2_000,
    # A connection for each client, so that several clients spread over a server's workers.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.max_receive_message_length": -1,
    "grpc.service_config": json.dumps({"methodConfig": [_METHOD_CONFIG]}),
    # Room for the largest write.
    "grpc.per_rpc_retry_buffer_size": 17 << 20,
}


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files. Without `ca` the public roots are trusted; `cert` and `key` are for mutual TLS."""

    ca: str | PathLike[str] | None = None
    cert: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None
    # The name that the server's certificate must have, where it is not the address's host.
    server_name: str | None = None


class CallOptions(NamedTuple):
    timeout: float | None
    metadata: Pairs | None


class Connection:
    """The settings and state that `Client` and `AsyncClient` share."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        tls: Tls | bool | None = None,
        token: str | None = None,
        timeout: float | None = None,
        reconnect_timeout: float = 30.0,
        channel_options: Mapping[str, int | str] | None = None,
        metadata: Metadata = (),
        interceptors: Iterable[Any] = (),
    ) -> None:
        """Connects on first use.

        `timeout` is the seconds allowed for a call that gives none, except `search_many` and
        `watch`. A broken search is resumed for up to `reconnect_timeout` seconds. `metadata` goes
        with every call, and a call's own replaces it key by key. `interceptors` are those of
        `grpc` for a `Client`, and of `grpc.aio` for an `AsyncClient`.
        """
        self.address = check.text("address", address)
        if not re.fullmatch(r"(?!https?://)[!-~]+", address):
            raise check.invalid("address", address, "HOST:PORT or a gRPC target")
        if not isinstance(tls, Tls | bool | None):
            raise check.wrong_type("tls", tls, "True, False or Tls(...)")
        self._timeout = None if timeout is None else check.seconds("timeout", timeout)
        self._reconnect_timeout = check.seconds("reconnect_timeout", reconnect_timeout)
        self._may_send_token = tls is not None or _is_local(address)
        self._metadata = self._merged(() if token is None else _authorization(token), ())
        self._metadata = self._merged(metadata, self._metadata)
        self._interceptors = list(check.items("interceptors", interceptors, "a list"))
        self._options = dict(_CHANNEL_OPTIONS)
        if _is_local(re.sub("^ipv[46]:", "", address)):
            # gRPC would send even these calls, token and all, to the machine in `https_proxy`.
            self._options["grpc.enable_http_proxy"] = 0
        if address.startswith("dns:"):
            self._options["grpc.lb_policy_name"] = "round_robin"
        self._options.update(channel_options or {})
        # This, a minute by default, is how long gRPC really waits for a keepalive's answer.
        self._options.setdefault(
            "grpc.http2.ping_timeout_ms", self._options["grpc.keepalive_timeout_ms"]
        )
        tls = Tls() if tls is True else tls
        self._credentials = _credentials(tls) if tls else None
        if tls and tls.server_name:
            self._options["grpc.ssl_target_name_override"] = tls.server_name
        self._channel: Any = None
        self._closed = False
        self._open()

    def _open(self) -> None:
        """Set up what is particular to one kind of client."""

    def _connect(self, api: Any, **extra: object) -> None:
        """`api` is `grpc` or `grpc.aio`."""
        options = list(self._options.items())
        if self._credentials:
            self._channel = api.secure_channel(self.address, self._credentials, options, **extra)
        else:
            self._channel = api.insecure_channel(self.address, options, **extra)

    def _check_interceptors(self, api: Any) -> None:
        shapes = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
        kinds = tuple(getattr(api, f"{shape}ClientInterceptor") for shape in shapes)
        for index, interceptor in enumerate(self._interceptors):
            if not isinstance(interceptor, kinds):
                allowed = f"a client interceptor of {api.__name__}"
                raise check.wrong_type(f"interceptors[{index}]", interceptor, allowed)

    def _call_options(
        self, timeout: float | None, metadata: Metadata | None = None, endless: bool = False
    ) -> CallOptions:
        """The client's own timeout does not serve a call that is meant to be `endless`."""
        pairs = self._metadata if metadata is None else self._merged(metadata, self._metadata)
        if timeout is None:
            return CallOptions(None if endless else self._timeout, pairs)
        return CallOptions(check.seconds("timeout", timeout), pairs)

    def _merged(self, metadata: Metadata, defaults: Pairs | None) -> Pairs | None:
        pairs = pairs_of(metadata)
        keys = {key for key, _ in pairs}
        if "authorization" in keys and not self._may_send_token:
            raise InvalidArgumentError(
                f"the token would travel to {self.address} unencrypted; turn tls on, or expressly"
                " off",
                "invalid_field",
                "tls",
            )
        return (*(pair for pair in defaults or () if pair[0] not in keys), *pairs) or None


def _authorization(token: object) -> Pairs:
    # The message never shows the token.
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise InvalidArgumentError(
            "token must be a string of printable ASCII with no spaces", "invalid_field", "token"
        )
    return (("authorization", f"Bearer {token}"),)


def _is_local(address: str) -> bool:
    host = address.removeprefix("dns:///").rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or address.startswith("unix:")


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.cert is None) != (tls.key is None):
        raise check.invalid("tls.cert" if tls.key else "tls.key", None, "given for mutual TLS")
    return grpc.ssl_channel_credentials(
        _read_pem("tls.ca", tls.ca), _read_pem("tls.key", tls.key), _read_pem("tls.cert", tls.cert)
    )


def _read_pem(field: str, path: str | PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    if not isinstance(path, str | PathLike):
        raise check.wrong_type(field, type(path), "the path of a PEM file")
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise check.invalid(field, str(path), f"a readable file ({error.strerror})") from None
    if b"-----BEGIN " not in content:
        raise check.invalid(field, str(path), "a PEM file")
    return content
