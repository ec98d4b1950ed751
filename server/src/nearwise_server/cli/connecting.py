"""A client for the server that the flags name, or for a private one that holds their files."""

import argparse
import atexit
import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nearwise import Client, Tls
from nearwise.connection import DEFAULT_ADDRESS
from nearwise_server.cli import files
from nearwise_server.cli.console import progress
from nearwise_server.cli.parsing import (
    Parser,
    Subject,
    UsageError,
    from_environment,
    number,
    subjects,
)

if TYPE_CHECKING:
    from nearwise_server.model.rows import Rows

# The limits that protect a shared server would only cut a private one's answer short.
_PRIVATE_DEADLINE = 7 * 24 * 3600.0


def add_server_flags(parser: Parser) -> None:
    add = parser.add_argument_group("server").add_argument
    add("--server", metavar="HOST:PORT", help=f"default: $NEARWISE_SERVER, or {DEFAULT_ADDRESS}")
    add("--timeout", type=number, metavar="SECONDS", help="give up after this long")
    add("--token-file", metavar="FILE", help="holds the bearer token (default: $NEARWISE_TOKEN)")
    add(
        "--tls",
        action=argparse.BooleanOptionalAction,
        help="the flags below imply it; --no-tls lets a token travel unencrypted",
    )
    add("--tls-ca", metavar="FILE", help="trust this PEM certificate, not the public roots")
    add("--tls-cert", metavar="FILE", help="the client's PEM certificate, for mutual TLS")
    add("--tls-key", metavar="FILE", help="its private key")
    add("--tls-server-name", metavar="NAME", help="the name in the server's certificate")


def add_local_flags(parser: Parser) -> None:
    group = parser.add_argument_group("files, in place of a server")
    files.add_file_flags(group, or_name=True)
    files.add_read_flags(group)


def chosen_collections(arguments: argparse.Namespace) -> dict[str, str]:
    """Those `--objects` and `--features` that name a collection rather than a file."""
    named = subjects(arguments, *files.KINDS)
    return {each.role: each.value for each in named if not _is_file(each, arguments)}


def connect(arguments: argparse.Namespace) -> AbstractContextManager[Client]:
    named = named_files(arguments)
    if not named:
        return remote_client(arguments)
    if arguments.server:
        raise UsageError(f"give either --server or files such as {named[0].value!r}, not both")
    return private_client(partial(files.load, files.data_files(named, arguments)))


def remote_client(arguments: argparse.Namespace) -> Client:
    tls = Tls(
        ca=arguments.tls_ca,
        cert=arguments.tls_cert,
        key=arguments.tls_key,
        server_name=arguments.tls_server_name,
    )
    token = from_environment("token")
    if arguments.token_file:
        token = Path(arguments.token_file).read_text("utf-8-sig", "replace").strip()
    return Client(
        arguments.server or from_environment("server") or DEFAULT_ADDRESS,
        tls=arguments.tls if tls == Tls() else tls,
        token=token,
    )


@contextmanager
def private_client(load: Callable[[], Mapping[str, "Rows"]]) -> Iterator[Client]:
    """Runs a real server in this process, so that files and servers are searched by one path."""
    # The imports make many objects and little garbage. Walking them, here and at exit, is slow.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Read first, so that a faulty file is reported before the engine is even imported.
    rows = load()
    with ExitStack() as stack:
        with progress("starting the engine") as step:
            from nearwise_server.serving.server import local_server
            from nearwise_server.settings import Settings

            settings = Settings(default_deadline=_PRIVATE_DEADLINE, max_deadline=_PRIVATE_DEADLINE)
            server = stack.enter_context(local_server(lambda: rows, step, settings))
        # A proxy set in the environment could not reach this machine's loopback.
        options = {"grpc.enable_http_proxy": 0}
        yield stack.enter_context(Client(server.address, channel_options=options))


def named_files(arguments: argparse.Namespace) -> list[Subject]:
    return [each for each in subjects(arguments, *files.KINDS) if _is_file(each, arguments)]


def _is_file(subject: Subject, arguments: argparse.Namespace) -> bool:
    """A file has an extension or a folder. A server's collection may have a dot too."""
    if arguments.server and not Path(subject.value).is_file():
        return "=" in subject.value or os.sep in subject.value
    return any(mark in subject.value for mark in (".", "=", os.sep))
