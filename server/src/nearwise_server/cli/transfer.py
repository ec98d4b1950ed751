"""`nearwise update` and `export`. They use the store itself, and need no server."""

import argparse
import csv
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nearwise._requests import data as requests
from nearwise_server.cli import conditions
from nearwise_server.cli.console import progress, say
from nearwise_server.cli.parsing import Parser, UsageError, from_environment
from nearwise_server.ingest import write_rows
from nearwise_server.model.errors import UserError

_Types = Mapping[str, str]
_OWN_TYPES = dict.fromkeys(("id", "name", "text", "other_names", "shape"), "text")
_OWN_TYPES |= dict.fromkeys(("lat", "lon", "x", "y"), "number")


def update_flags(parser: Parser) -> None:
    add_common_flags(parser, help="CSV or JSON Lines, with ids and the fields to change")
    help = "a blank cell of a CSV file removes its field, and does not leave it as it is"
    parser.add_argument("--remove-blank", action="store_true", help=help)


def export_flags(parser: Parser) -> None:
    add_common_flags(parser, help="its extension gives the format")


def add_common_flags(parser: Parser, **of_file: Any) -> None:
    parser.add_argument("name", metavar="NAME", help="the collection, or the streets")
    parser.add_argument("file", metavar="FILE", **of_file)
    parser.add_argument(
        "--store", metavar="DIR_OR_URL", help="a folder or postgresql:// URL (or $NEARWISE_STORE)"
    )


def update_file(arguments: argparse.Namespace) -> None:
    from nearwise_server.ingest.reading import by_extension
    from nearwise_server.model.streets import Streets, holds_streets
    from nearwise_server.rpc.wire.row_messages import update_of
    from nearwise_server.store import open_store

    name, path = arguments.name, Path(arguments.file)
    readers: dict[str, Callable[[_Types], Iterator[Any]]] = {
        ".csv": lambda types: _csv_rows(path, types, arguments.remove_blank),
        ".jsonl .ndjson": lambda _: _json_rows(path),
    }
    read = by_extension(path, readers)
    with progress("updating"), open_store(store_location(arguments), create=False) as store:
        held = store.read_rows(name, only=[])
        if isinstance(held, Streets):
            raise holds_streets(name)
        try:
            rows = list(read(held.attribute_types | _OWN_TYPES))
        except (UnicodeError, csv.Error) as error:
            raise UserError(f"{path}: it cannot be read as UTF-8 text: {error}") from error
        messages = requests.update(name, rows).rows
        revision, updated = store.update_rows(update_of(messages, name, held.kind, held.planar))
    skipped = f"skipped {len(rows) - updated:,} with unknown ids"
    say(f"updated {updated:,} {held.kind} of {name!r} at revision {revision}; {skipped}")


def export_file(arguments: argparse.Namespace) -> None:
    from nearwise_server.ingest.street_export import write_streets
    from nearwise_server.model.streets import Streets
    from nearwise_server.store import open_store

    with progress("reading the store") as step:
        with open_store(store_location(arguments), create=False) as store:
            rows = store.read_rows(arguments.name)
        step(f"writing {arguments.file}")
        if isinstance(rows, Streets):
            write_streets(rows, Path(arguments.file))
        else:
            write_rows(rows, arguments.file)
    what = "the streets" if isinstance(rows, Streets) else f"{len(rows):,} {rows.kind}"
    say(f"exported {what} to {arguments.file}")


def store_location(arguments: argparse.Namespace) -> str:
    location: str | None = arguments.store or from_environment("store")
    if not location:
        raise UsageError("give --store DIR_OR_URL")
    return location


def _json_rows(path: Path) -> Iterator[Any]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield json.loads(line)
            except (json.JSONDecodeError, RecursionError) as error:
                raise UserError(f"{path}: line {number}: it is not JSON") from error


def _csv_rows(path: Path, types: _Types, remove_blank: bool) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file, skipinitialspace=True)
        header = next(lines, [])
        if "id" not in header or not types.keys() >= set(header):
            raise UserError(
                f"{path}: its header must have id, and only fields that the collection has"
                f" ({', '.join(types)[:1000]}); a .jsonl file may add others"
            )
        for cells in filter(None, lines):
            if len(cells) != len(header):
                raise UserError(f"{path}: line {lines.line_num}: it must have {len(header)} cells")
            yield {
                field: _value(cell, types[field]) if cell else None
                for field, cell in zip(header, cells, strict=True)
                if cell or remove_blank
            }


def _value(cell: str, attribute_type: str) -> object:
    if attribute_type == "list":
        return [item.strip() for item in cell.split(";")]
    return conditions.typed(cell, attribute_type)
