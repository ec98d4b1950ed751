"""Who may call: TLS, client certificates and bearer tokens."""

import hashlib
import hmac
import re
import ssl
from collections.abc import Iterable
from pathlib import Path

import grpc

from nearwise_server.model.errors import Reason, UserError, invalid
from nearwise_server.settings import Settings, flag

_TOKEN_ENTRY = re.compile(r"(read|write):([!-~]+)")


class Access:
    """Reads and checks every file at once, so that a mistake shows before any data is loaded."""

    def __init__(self, settings: Settings):
        self.credentials = _tls_credentials(settings)
        entries = []
        if settings.token_file:
            lines = _read(settings, "token_file").decode(errors="replace").splitlines()
            entries += _parse_tokens(lines, "--token-file")
        if settings.tokens:
            entries += _parse_tokens(settings.tokens.split(","), "NEARWISE_TOKENS")
        self._tokens = [(_digest(token), scope == "write") for scope, token in entries]
        self.needs_token = bool(entries)

    def check_token(self, metadata: Iterable[tuple[str, str | bytes]], writes: bool) -> None:
        scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
        # Digests have one length, and every one is compared, so timing tells nothing.
        given = _digest(token.strip())
        scopes = [
            can_write for known, can_write in self._tokens if hmac.compare_digest(known, given)
        ]
        if scheme.lower() != "bearer" or not scopes:
            message = "the bearer token is missing or unknown; send 'authorization: Bearer TOKEN'"
            raise UserError(message, Reason.UNAUTHENTICATED)
        if writes and not any(scopes):
            message = "the bearer token may only read; writes need one with the write scope"
            raise UserError(message, Reason.PERMISSION_DENIED)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _parse_tokens(entries: Iterable[str], source: str) -> list[tuple[str, str]]:
    tokens = []
    for number, entry in enumerate(map(str.strip, entries), 1):
        if found := _TOKEN_ENTRY.fullmatch(entry):
            tokens.append((found[1], found[2]))
        elif entry and not entry.startswith("#"):
            # The entry itself is a secret, and stays out of the message.
            raise UserError(
                f"entry {number} of {source} must be read:TOKEN or write:TOKEN,"
                " in ASCII with no spaces"
            )
    if not tokens:
        raise UserError(f"{source} has no tokens; it must have read:TOKEN or write:TOKEN")
    return tokens


def _tls_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert or settings.tls_key or settings.tls_client_ca):
        return None
    if not (settings.tls_cert and settings.tls_key):
        raise UserError("TLS needs both --tls-cert and --tls-key")
    pair = _read(settings, "tls_key"), _read(settings, "tls_cert")
    client_ca = _read(settings, "tls_client_ca") if settings.tls_client_ca else None
    # gRPC would report a bad file only as a port that it could not bind.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except ssl.SSLError:
        raise UserError(
            "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
        ) from None
    if client_ca is not None:
        try:
            context.load_verify_locations(settings.tls_client_ca)
        except ssl.SSLError:
            raise invalid("--tls-client-ca", settings.tls_client_ca, "PEM certificates") from None
    return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=bool(client_ca))


def _read(settings: Settings, setting: str) -> bytes:
    path = getattr(settings, setting)
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise invalid(flag(setting), path, f"a readable file ({error.strerror})") from None
