"""The server's certificates and tokens, as their files held them at one moment."""

import hashlib
import re
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from nearwise_server.model.errors import UserError, invalid
from nearwise_server.settings import Settings, flag

# The content of files, by the setting that names each.
Files = Mapping[str, bytes]

_TOKEN_ENTRY = re.compile(r"(read|write):([!-~]+)")


@dataclass(frozen=True, repr=False)
class Tokens:
    SETTINGS = ("token_file",)

    files: Files
    # Each token's digest, and whether it may write.
    scopes: list[tuple[bytes, bool]]

    @staticmethod
    def of(settings: Settings, files: Files, old: Tokens | None = None) -> Tokens:
        entries = []
        if settings.token_file:
            content = files["token_file"]
            # The first few characters of a token would pass for a whole one, and be easy to guess.
            if old and old.files["token_file"].endswith(b"\n") and not content.endswith(b"\n"):
                raise UserError("--token-file no longer ends with a newline, so it looks cut short")
            entries += _parse_tokens(content.decode(errors="replace").splitlines(), "--token-file")
        if settings.tokens:
            entries += _parse_tokens(settings.tokens.split(","), "NEARWISE_TOKENS")
        return Tokens(files, [(digest(token), scope == "write") for scope, token in entries])


@dataclass(frozen=True, repr=False)
class Certificates:
    SETTINGS = ("tls_cert", "tls_key", "tls_client_ca")

    # Empty without TLS.
    files: Files

    @staticmethod
    def of(settings: Settings, files: Files, old: Certificates | None = None) -> Certificates:
        if settings.tls_writers and not settings.tls_client_ca:
            raise UserError("--tls-writers needs --tls-client-ca")
        if files:
            _check_pem(settings)
            # The check could only be given paths.
            if read_files(settings, Certificates.SETTINGS) != files:
                raise UserError("the certificate files changed while they were being read")
        return Certificates(files)


def read_files(settings: Settings, names: Iterable[str]) -> Files:
    files = {}
    for name in names:
        if path := getattr(settings, name):
            try:
                files[name] = Path(path).read_bytes()
            except OSError as error:
                raise invalid(flag(name), path, f"a readable file ({error.strerror})") from None
    return files


def digest(token: str) -> bytes:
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


def _check_pem(settings: Settings) -> None:
    """gRPC would report a bad file only as a port that it could not bind."""
    if not (settings.tls_cert and settings.tls_key):
        raise UserError("TLS needs both --tls-cert and --tls-key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError:
        raise UserError(
            "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
        ) from None
    if settings.tls_client_ca:
        try:
            context.load_verify_locations(settings.tls_client_ca)
        except OSError:
            raise invalid("--tls-client-ca", settings.tls_client_ca, "PEM certificates") from None
