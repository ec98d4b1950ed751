"""`nearwise import`. It uses the store itself, and needs no server."""

import argparse
from collections.abc import Iterator
from itertools import starmap
from typing import TYPE_CHECKING

from nearwise_server.cli import files
from nearwise_server.cli.console import progress, say, tell
from nearwise_server.cli.parsing import Parser, UsageError, given
from nearwise_server.cli.transfer import add_common_flags, store_location
from nearwise_server.ingest import parts, read_rows
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.settings import flag

if TYPE_CHECKING:
    from nearwise_server.index.streets import StreetIndex
    from nearwise_server.model.rows import Rows
    from nearwise_server.store.store import Store


def import_flags(parser: Parser) -> None:
    parser.add_argument(
        "kind",
        choices=files.ROLES,
        help="what gets ranked, what surrounds it, or what is walked on",
    )
    add_common_flags(parser, nargs="+", help="or a folder of parts, or a glob")
    parser.add_argument(
        "--replace", action="store_true", help="replace the collection, if it exists, at a stroke"
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="with --replace: even if that retypes or drops a column, or leaves no rows",
    )
    files.add_read_flags(parser.add_argument_group("reading the file"))


def import_file(arguments: argparse.Namespace) -> None:
    from nearwise_server.model.validation import check_collection_name

    location = store_location(arguments)
    if arguments.force and not arguments.replace:
        raise UsageError("--force goes with --replace")
    check_collection_name(arguments.name)
    # Each reads first, so that a faulty file leaves no new store behind.
    load = _import_streets if arguments.kind == files.STREETS else _import_rows
    what, revision = load(arguments, parts.together(arguments.file), location)
    say(f"imported {what} as {arguments.name!r} at revision {revision}")


def _import_rows(arguments: argparse.Namespace, path: str, location: str) -> tuple[str, int]:
    from nearwise_server.cli.replacing import check_replacement, settle_blank_columns
    from nearwise_server.model.rows import Kind
    from nearwise_server.store import open_store

    name, options = arguments.name, ReadOptions(**given(arguments, files.READ_OPTIONS))
    with progress(f"reading {parts.shown(path)}"):
        rows, summary = read_rows(path, Kind(arguments.kind), options)
    tell(str(summary))
    with progress("writing to the store") as step, open_store(location, create=True) as store:
        held = store.find_rows(name) if arguments.replace else None
        rows = settle_blank_columns(rows, held)
        if held is not None and not arguments.force:
            check_replacement(name, held, rows, summary.place)
        del held
        if _others(store, name, files.STREETS):
            step("joining the streets")
            _report_streets(store, name, rows)
            step("writing to the store")
        return f"{len(rows):,} {rows.kind}", store.import_rows(name, rows, arguments.replace)


def _import_streets(arguments: argparse.Namespace, path: str, location: str) -> tuple[str, int]:
    from nearwise_server.cli.replacing import check_replacement
    from nearwise_server.index.streets import StreetIndex
    from nearwise_server.store import open_store

    name, options = arguments.name, given(arguments, files.READ_OPTIONS)
    if others := options.keys() - {"region"}:
        raise UsageError(f"{flag(min(others))} is not for streets, which take only --region")
    streets = files.DataFile(name, files.STREETS, path, ReadOptions(**options)).read_streets()
    with progress("joining the streets") as step:
        # Also so that the store gets none that a server would refuse.
        network = StreetIndex.build(name, streets)
        with open_store(location, create=True) as store:
            held = store.find_rows(name) if arguments.replace else None
            if held is not None and not arguments.force:
                check_replacement(name, held, streets, str)
            del held
            _report_streets(store, name, network)
            step("writing to the store")
            return "the streets", store.import_rows(name, streets, arguments.replace)


def _others(store: Store, name: str, *kinds: str) -> list[str]:
    return [one for one, kind in store.collections().items() if kind in kinds and one != name]


def _report_streets(store: Store, name: str, new: Rows | StreetIndex) -> None:
    """How the store's streets will cover new rows, or its rows with new streets."""
    from nearwise_server.index.streets import StreetIndex
    from nearwise_server.ingest.street_coverage import places_of, street_report
    from nearwise_server.model.rows import Rows
    from nearwise_server.model.streets import Streets

    def held[T](type: type[T], *kinds: str) -> Iterator[tuple[str, T]]:
        found = ((other, store.find_rows(other)) for other in _others(store, name, *kinds))
        # One may have been dropped or replaced since it was listed.
        return ((other, rows) for other, rows in found if isinstance(rows, type))

    networks = [StreetIndex.build(*each) for each in held(Streets, files.STREETS)]
    if isinstance(new, Rows):
        report = street_report(networks, [places_of(name, new)])
    else:
        report = street_report([new, *networks], starmap(places_of, held(Rows, *files.KINDS)))
        report = report._replace(lines={name: report.lines[name]})
    for message in report.messages():
        tell(message)
