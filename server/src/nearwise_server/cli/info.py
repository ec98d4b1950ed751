"""`nearwise info`."""

import argparse
import shutil
import textwrap
from dataclasses import asdict

from nearwise import Collection
from nearwise_server.cli import connecting, files
from nearwise_server.cli.console import say
from nearwise_server.cli.parsing import Parser, add_with
from nearwise_server.model.escaping import json_text, printable


def flags(parser: Parser) -> None:
    parser.add_argument(
        "--words",
        type=int,
        nargs="?",
        const=40,
        default=0,
        metavar="N",
        help="also list the commonest keywords (default: 40 of them)",
    )
    parser.add_argument("--format", choices=("table", "jsonl"), default="table")
    add_with(parser, "options for the file before it alone")
    files.add_file_flags(parser, or_name=True)
    connecting.add_server_flags(parser)
    connecting.add_reading_flags(parser)


def info(arguments: argparse.Namespace) -> None:
    with connecting.connect(arguments) as client:
        collections = client.collections(words=arguments.words, timeout=arguments.timeout)
    if not collections:
        say("there are no collections yet; nearwise import adds one")
    for collection in collections:
        print(
            json_text(asdict(collection)) if arguments.format == "jsonl" else _describe(collection)
        )


def _describe(collection: Collection) -> str:
    if collection.failure:
        return printable(f"{collection.name}: could not be indexed ({collection.failure})")
    facts = {}
    if collection.extent:
        west, south, east, north = (f"{edge:.8g}" for edge in collection.extent)
        across, up = ("x", "y") if collection.planar else ("lon", "lat")
        facts["extent"] = f"{across} {west} to {east}, {up} {south} to {north}"
    facts["attributes"] = ", ".join(
        f"{name} ({kind})" for name, kind in collection.attributes.items()
    )
    facts["kinds"] = ", ".join(f"{kind} ({count:,})" for kind, count in collection.kinds.items())
    facts["words"] = ", ".join(f"{word} ({count:,})" for word, count in collection.words.items())
    planar = "planar " if collection.planar else ""
    unit = "segments of " if collection.kind == files.STREETS else ""
    title = f"{collection.name}: {collection.size:,} {unit}{planar}{collection.kind}"
    lines = [printable(f"{title} at revision {collection.revision}")]
    for label, fact in facts.items():
        lines += textwrap.wrap(
            printable(fact),
            shutil.get_terminal_size().columns,
            initial_indent=f"  {label:<12}",
            subsequent_indent=" " * 14,
            break_long_words=False,
        )
    return "\n".join(lines)
