"""What a command asks: the server that the flags name, or an engine that holds their files."""

import argparse
import atexit
import gc
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from nearwise import Client, Tls
from nearwise.connection import DEFAULT_ADDRESS
from nearwise_server.cli import caching, files
from nearwise_server.cli.console import progress
from nearwise_server.cli.parsing import (
    Parser,
    Subject,
    UsageError,
    from_environment,
    number,
    subjects,
)
from nearwise_server.serving.loading import Load, Loaded, index_files

if TYPE_CHECKING:
    from nearwise_server import Engine


def add_server_flags(parser: Parser) -> None:
    add = parser.add_argument_group("reaching a server").add_argument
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


def add_reading_flags(parser: Parser) -> None:
    files.add_read_flags(parser.add_argument_group("reading files (after --with, for one alone)"))
    caching.add_flag(parser)


def chosen_collections(arguments: argparse.Namespace) -> dict[str, str]:
    """Those `--objects`, `--features` and `--streets` that give a name rather than a file."""
    named = subjects(arguments, *files.ROLES)
    return {each.role: each.value for each in named if not _is_file(each, arguments)}


def connect(
    arguments: argparse.Namespace, walks: bool = False
) -> AbstractContextManager[Client | Engine]:
    named = named_files(arguments)
    if not named:
        if arguments.kinds:
            raise UsageError("--kinds goes with files; for a server, give it to nearwise serve")
        return remote_client(arguments)
    if arguments.server:
        raise UsageError(f"give either --server or files such as {named[0].value!r}, not both")
    data_files = files.data_files(named, arguments)
    load = caching.load_of(files.with_streets(data_files) if walks else data_files, arguments)
    return nullcontext(_engine(load, arguments.kinds or ""))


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


def _engine(load: Load, kinds_file: str) -> Engine:
    _spare_the_collector()
    with progress() as step:
        snapshot = index_files(load, step, kinds_file)
    from nearwise_server import Engine

    return Engine.of(snapshot)


@contextmanager
def private_client(load: Callable[[], Loaded]) -> Iterator[Client]:
    """Runs a real server in this process."""
    _spare_the_collector()
    with ExitStack() as stack:
        with progress("starting the server") as step:
            from nearwise_server.serving.server import local_server

            server = stack.enter_context(local_server(load, step))
        yield stack.enter_context(Client(server.address))


def _spare_the_collector() -> None:
    """The imports make many objects and little garbage. Walking them, now and at exit, is slow."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def named_files(arguments: argparse.Namespace) -> list[Subject]:
    return [each for each in subjects(arguments, *files.ROLES) if _is_file(each, arguments)]


def _is_file(subject: Subject, arguments: argparse.Namespace) -> bool:
    """A file has an extension or a folder. A server's collection may have a dot too."""
    if arguments.server and not Path(subject.value).is_file():
        return "=" in subject.value or os.sep in subject.value
    return any(mark in subject.value for mark in (".", "=", os.sep))
