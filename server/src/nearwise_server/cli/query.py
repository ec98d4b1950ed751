"""The commands that print rankings: `query`, `demo` and `watch`."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nearwise import Client, Stats, Update
from nearwise.columns import Columns
from nearwise.results import Answer
from nearwise_server import demo as demo_data
from nearwise_server.cli import connecting, files, maps, search_flags
from nearwise_server.cli.console import say
from nearwise_server.cli.parsing import (
    AddSubject,
    Flags,
    Parser,
    Subject,
    UsageError,
    add_with,
)
from nearwise_server.ingest import read_rows
from nearwise_server.model.errors import invalid
from nearwise_server.model.escaping import json_text
from nearwise_server.output import FORMATS, printable, write_hits

if TYPE_CHECKING:
    from nearwise_server import Engine
    from nearwise_server.model.rows import Rows
    from nearwise_server.model.streets import Streets

_DEMO_KEYWORDS = "coffee wifi"
_WITH = "options for the keywords before it alone: --near subway --with radius=400 required"
_EXAMPLES = """rank objects, on a server or straight from files

examples:
  nearwise query "coffee wifi" --objects hotels.csv --features places.csv
  nearwise query --objects flats.xlsx --features city.osm.pbf --where 'price<=60' \\
      --near supermarket --near subway --with radius=400 --away nightclub --map flats.html
  nearwise query park --objects flats -k all --format csv > scores.csv    # on a server"""


def query_flags(parser: Parser) -> None:
    parser.description, parser.formatter_class = _EXAMPLES, argparse.RawDescriptionHelpFormatter
    everyday = _add_everyday_flags(parser)
    files.add_file_flags(everyday, or_name=True)
    add_with(
        everyday, _WITH + "; or for the file before it: --objects a.csv --with encoding=cp1252"
    )
    _add_output_flags(everyday)
    search_flags.add_other_flags(parser)
    maps.add_flags(parser)
    search_flags.add_paging_flags(parser.add_argument_group("paging"))
    connecting.add_server_flags(parser)
    connecting.add_reading_flags(parser)


def demo_flags(parser: Parser) -> None:
    everyday = _add_everyday_flags(parser)
    add_with(everyday, _WITH)
    _add_output_flags(everyday)
    search_flags.add_other_flags(parser)
    maps.add_flags(parser)
    parser.set_defaults(timeout=None)


def watch_flags(parser: Parser) -> None:
    everyday = _add_everyday_flags(parser)
    add_with(everyday, _WITH)
    add = everyday.add_argument
    for kind in files.KINDS:
        add(f"--{kind}", action=AddSubject, const=kind, metavar="NAME", help="the collection")
    add("--streets", action=AddSubject, const=files.STREETS, metavar="NAME", help="to walk on")
    add("--format", choices=("table", "jsonl"), default="table", help="jsonl: an update a line")
    add("--updates", type=int, metavar="N", help="stop after this many, the first included")
    add("--changes", action="store_true", help="also when a member's own fields or score change")
    search_flags.add_other_flags(parser)
    connecting.add_server_flags(parser)


def _add_everyday_flags(parser: Parser) -> Flags:
    parser.usage = "%(prog)s [KEYWORDS] [--near KEYWORDS] [--away KEYWORDS] [flags]"
    everyday = parser.add_argument_group("everyday flags")
    search_flags.add_everyday_flags(everyday)
    return everyday


def _add_output_flags(flags: Flags) -> None:
    add = flags.add_argument
    add("--format", choices=FORMATS, default="table", help="default: table")
    add("--map", type=Path, metavar="FILE.html", help="also draw the hits on a map")
    add("--stats", action="store_true", help="report the work done, revision and resume token")


def query(arguments: argparse.Namespace) -> None:
    _check_before_loading(arguments)
    roles = {file.role for file in connecting.named_files(arguments)}
    if roles == {files.STREETS}:
        raise UsageError("--streets FILE goes with files of objects; a server takes --streets NAME")
    needed = files.KINDS if search_flags.needs_features(arguments) else ["objects"]
    if roles and not roles.issuperset(needed):
        raise UsageError("give both --objects FILE and --features FILE, or neither and --server")
    with connecting.connect(arguments, search_flags.walks(arguments)) as client:
        _print_ranking(client, arguments, maps.extract_among_files(arguments))


def demo(arguments: argparse.Namespace) -> None:
    if not arguments.subjects:
        arguments.subjects = [Subject("near", _DEMO_KEYWORDS)]
    _check_before_loading(arguments)
    with connecting.private_client(partial(_load_demo, search_flags.walks(arguments))) as client:
        stats = _print_ranking(client, arguments, demo_data.STREETS)
    say(
        f"The server expanded {stats.features_expanded:,} matching places and pruned"
        f" {stats.features_pruned:,}, in {stats.compute_seconds * 1000:.2f} ms."
    )
    say("Try: nearwise demo --near sushi --near museum --walk --radius 5min --map hotels.html")
    say(demo_data.CREDIT)


def _load_demo(walks: bool) -> dict[str, Rows | Streets]:
    """Streets bring code of their own to compile, so only a walk waits for them."""
    from nearwise_server.ingest.osm.streets import read_streets
    from nearwise_server.model.rows import Kind

    hotels, _ = read_rows(demo_data.OBJECTS, Kind.OBJECTS)
    places, _ = read_rows(demo_data.FEATURES, Kind.FEATURES)
    say(f"Ranking {len(hotels)} hotels in Helsinki by the {len(places):,} places around them")
    streets = {"streets": read_streets(demo_data.STREETS)} if walks else {}
    return {"hotels": hotels, "places": places, **streets}


def watch(arguments: argparse.Namespace) -> None:
    if arguments.updates is not None and arguments.updates < 1:
        raise invalid("--updates", arguments.updates, "at least 1")
    if connecting.named_files(arguments):
        raise UsageError("watch takes collections' names, since plain files never change")
    with connecting.remote_client(arguments) as client:
        question = search_flags.question(arguments, client)
        updates = client.watch(
            question.preferences,
            changes=arguments.changes,
            timeout=arguments.timeout,
            **question.options,
        )
        meanings: list[tuple[str, str]] = []
        for count, update in enumerate(updates, 1):
            earlier, meanings = meanings, [(t.meaning, t.how) for r in update.readings for t in r]
            if meanings != earlier:
                _report_readings(update)
            _print_update(update, arguments.format, question.is_in_minutes, first=count == 1)
            if count == arguments.updates:
                break


def _check_before_loading(arguments: argparse.Namespace) -> None:
    search_flags.written_preferences(arguments)
    if arguments.format == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal; add > FILE.parquet")
    maps.check(arguments)


def _print_ranking(
    client: Client | Engine, arguments: argparse.Namespace, extract: Path | None
) -> Stats:
    question = search_flags.question(arguments, client)
    with client.search(
        question.preferences, timeout=arguments.timeout, **question.options
    ) as stream:
        _report_readings(stream)
        if arguments.total:
            say(f"{stream.total:,} result{'s' * (stream.total != 1)}")
        runs: Iterable[Columns] = (run for run, _ in stream.runs())
        mapped = list(runs) if arguments.map else []
        if not write_hits(mapped or runs, arguments.format, sys.stdout, question.is_in_minutes):
            say("no more hits" if question.options.get("resume_token") else "no object matches")
        sys.stdout.flush()
    if arguments.map:
        maps.write(mapped, client, question, arguments, extract)
    if arguments.stats:
        facts = asdict(stream.stats) | {"revision": stream.revision}
        say(" ".join(f"{name}={value}" for name, value in facts.items()))
        if stream.resume_token:
            say(f"next page: --resume-token={stream.resume_token}")
    return stream.stats


def _report_readings(ranking: Answer) -> None:
    suggestions = ranking.suggestions
    for term in dict.fromkeys(term for reading in ranking.readings for term in reading):
        if term.how != "unknown":
            say(str(term))
        for each in term.alternatives or (term,):
            if each.how == "unknown":
                hint = f"; did you mean {word!r}?" if (word := suggestions.get(each.text)) else ""
                say(f"no feature has {each.text!r}{hint}")


def _print_update(update: Update, format: str, minutes: bool, first: bool) -> None:
    changes = {"entered": update.entered, "left": update.left, "moved": update.moved}
    changes["changed"] = update.changed
    if format == "jsonl":
        hits = [hit.to_dict() for hit in update.hits]
        print(json_text({"revision": update.revision, **changes, "hits": hits}))
    else:
        told = [f"; {change} {', '.join(ids)}" for change, ids in changes.items() if ids]
        print(printable(f"revision {update.revision}" + ("" if first else "".join(told))))
        write_hits(update.runs, format, sys.stdout, minutes)
        print()
    sys.stdout.flush()
