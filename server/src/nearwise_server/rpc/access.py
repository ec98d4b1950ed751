"""Who may call: TLS, client certificates and bearer tokens, kept in step with their files."""

import hmac
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from nearwise_server.model.errors import Reason, UserError
from nearwise_server.rpc.credentials import Certificates, Files, Tokens, digest, read_files
from nearwise_server.settings import Settings
from nearwise_server.telemetry.logs import log

Context = grpc.aio.ServicerContext[bytes, bytes]

RELOAD_SECONDS = 0.5
_NAME_PROPERTIES = ("x509_common_name", "x509_subject_alternative_name")


class Access:
    """Reads and checks every file at once, so that a mistake shows before any data is loaded.

    It pickles, so that a new worker starts from the last good files, whatever is on disk by then.
    """

    def __init__(self, settings: Settings):
        self._settings = settings
        self.certificates = Certificates.of(settings, read_files(settings, Certificates.SETTINGS))
        self.tokens = Tokens.of(settings, read_files(settings, Tokens.SETTINGS))
        self.authenticates = bool(self.tokens.scopes or settings.tls_client_ca)
        self._writers = {name.strip().encode() for name in settings.tls_writers.split(",")} - {b""}
        # For each kind: what the last look found, and the last trouble that was logged.
        self._seen: dict[type, Files] = {}
        self._troubles: dict[type, str] = {}

    def check(self, context: Context, writes: bool) -> None:
        may_write = bool(self.tokens.scopes) and self._token_may_write(context)
        if not writes or may_write or self._is_named_writer(context):
            return
        if self.tokens.scopes:
            message = "the bearer token may only read; writes need one with the write scope"
        else:
            message = "this certificate may only read; the server's --tls-writers does not name it"
        raise UserError(message, Reason.PERMISSION_DENIED)

    def _token_may_write(self, context: Context) -> bool:
        metadata: Any = context.invocation_metadata() or ()
        scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
        # Digests have one length, and every one is compared, so timing tells nothing.
        given = digest(token.strip())
        scopes = [write for known, write in self.tokens.scopes if hmac.compare_digest(known, given)]
        if scheme.lower() != "bearer" or not scopes:
            message = "the bearer token is missing or unknown; send 'authorization: Bearer TOKEN'"
            raise UserError(message, Reason.UNAUTHENTICATED)
        return any(scopes)

    def _is_named_writer(self, context: Context) -> bool:
        peer = context.auth_context()
        return any(name in self._writers for key in _NAME_PROPERTIES for name in peer.get(key, ()))

    def server_credentials(self) -> grpc.ServerCredentials | None:
        if not (in_use := self.certificates).files:
            return None

        def for_new_connection() -> grpc.ServerCertificateConfiguration | None:
            nonlocal in_use
            if in_use is self.certificates:
                return None
            in_use = self.certificates
            return _configuration(in_use.files)

        mutual = bool(self._settings.tls_client_ca)
        # The stubs do not know that None means no change.
        fetcher: Any = for_new_connection
        return grpc.dynamic_ssl_server_credentials(_configuration(in_use.files), fetcher, mutual)

    @contextmanager
    def reloading(self) -> Iterator[None]:
        stop = threading.Event()

        def keep_reloading() -> None:
            while not stop.wait(RELOAD_SECONDS):
                self.reload()

        if self.tokens.files or self.certificates.files:
            threading.Thread(target=keep_reloading, name="reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def reload(self) -> None:
        """Take up files that have changed, are sound, and were the same at the last look."""
        self.tokens = self._reloaded(self.tokens)
        self.certificates = self._reloaded(self.certificates)

    def _reloaded[Kept: (Tokens, Certificates)](self, old: Kept) -> Kept:
        kind, kept = type(old), old
        what = kind.__name__.lower()
        try:
            files, earlier = read_files(self._settings, kind.SETTINGS), self._seen.get(kind)
            self._seen[kind] = files
            if files == earlier and files != old.files:
                kept = kind.of(self._settings, files, old)
                log("reloaded", what=what)
            self._troubles.pop(kind, None)
        except UserError as error:
            if self._troubles.get(kind) != str(error):
                self._troubles[kind] = str(error)
                log("reload failed", logging.ERROR, what=what, error=str(error))
        return kept


def _configuration(files: Files) -> grpc.ServerCertificateConfiguration:
    pair = files["tls_key"], files["tls_cert"]
    return grpc.ssl_server_certificate_configuration([pair], files.get("tls_client_ca"))
