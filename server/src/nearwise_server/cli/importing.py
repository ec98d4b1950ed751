"""`nearwise import`. It uses the store itself, and needs no server."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from nearwise_server.cli import files
from nearwise_server.cli.console import progress, say, tell
from nearwise_server.cli.parsing import Parser, UsageError, given
from nearwise_server.cli.transfer import add_common_flags, store_location
from nearwise_server.ingest import parts, read_rows
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.settings import flag

if TYPE_CHECKING:
    from nearwise_server.index.collection import Collection
    from nearwise_server.index.streets import StreetIndex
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
        help="with --replace: even if that retypes or drops a column, leaves no rows, or leaves"
        " rows without streets",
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
        if networks := _other_networks(store, name):
            from nearwise_server.ingest.street_coverage import places_of, street_report

            step("joining the streets")
            tell("\n".join(street_report(networks, [places_of(name, rows)]).messages()))
            step("writing to the store")
        return f"{len(rows):,} {rows.kind}", store.import_rows(name, rows, arguments.replace)


def _import_streets(arguments: argparse.Namespace, path: str, location: str) -> tuple[str, int]:
    from nearwise_server.cli.replacing import check_coverage, check_replacement
    from nearwise_server.index.streets import StreetIndex
    from nearwise_server.ingest.street_coverage import street_report
    from nearwise_server.model.streets import Streets
    from nearwise_server.store import open_store

    name, options = arguments.name, given(arguments, files.READ_OPTIONS)
    if unfit := options.keys() - {"region"}:
        raise UsageError(f"{flag(min(unfit))} is not for streets, which take only --region")
    streets = files.DataFile(name, files.STREETS, path, ReadOptions(**options)).read_streets()
    with progress("joining the streets") as step:
        # Also so that the store gets none that a server would refuse.
        network = StreetIndex.build(name, streets)
        with open_store(location, create=True) as store:
            held = store.find_rows(name) if arguments.replace and not arguments.force else None
            if held is not None:
                check_replacement(name, held, streets, str)
            others = _other_networks(store, name)
            names = _other_names(store, name, *files.KINDS)
            report = street_report([network, *others], _places(store, names))
            tell("\n".join(report._replace(lines={name: report.lines[name]}).messages()))
            if isinstance(held, Streets) and report.warnings:
                earlier = [StreetIndex.build(name, held), *others]
                before = street_report(earlier, _places(store, report.warnings))
                check_coverage(name, report.warnings.keys() - before.warnings.keys())
            step("writing to the store")
            return "the streets", store.import_rows(name, streets, arguments.replace)


def _other_names(store: Store, name: str, *kinds: str) -> list[str]:
    return [one for one, kind in store.collections().items() if kind in kinds and one != name]


def _other_networks(store: Store, name: str) -> list[StreetIndex]:
    from nearwise_server.model.streets import Streets

    networks = []
    for other in _other_names(store, name, files.STREETS):
        # Only here, so that a store without streets needs no kernels for an import.
        from nearwise_server.index.streets import StreetIndex

        if isinstance(streets := store.find_rows(other), Streets):
            networks.append(StreetIndex.build(other, streets))
    return networks


def _places(store: Store, names: Iterable[str]) -> Iterator[Collection]:
    """One at a time. Any that has been dropped since it was listed is passed over."""
    from nearwise_server.ingest.street_coverage import places_of
    from nearwise_server.model.rows import Rows

    for name in names:
        if isinstance(rows := store.find_rows(name), Rows):
            yield places_of(name, rows)
