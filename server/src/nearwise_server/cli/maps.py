"""`--map` and the flags that go with it."""

import argparse
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from nearwise import Client, Near
from nearwise.columns import ID, MATCH_TEXTS, OWN_TEXTS, Columns, Route
from nearwise_server.cli import connecting, files
from nearwise_server.cli.console import progress, say
from nearwise_server.cli.parsing import Parser, UsageError
from nearwise_server.cli.search_flags import Question
from nearwise_server.ingest import parts
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.extras import geo_library
from nearwise_server.model.limits import MOST_ROUTED_HITS
from nearwise_server.output.map.tiles import Tiles

if TYPE_CHECKING:
    from nearwise_server import Engine
    from nearwise_server.model.maps import Backdrop, Scene

_NO_BACKDROP = "none"
# Of so many matches, shared evenly by as many of the first hits as a search gives routes for.
_MOST_ROUTES = 5_000


def add_flags(parser: Parser) -> None:
    add = parser.add_argument_group("what --map draws under the hits").add_argument
    help = "an OpenStreetMap extract, or 'none' (default: the extract among the other files)"
    add("--map-backdrop", metavar="FILE", help=help)
    help = "pictures from a server instead, as https://HOST/{z}/{x}/{y}.png"
    add("--map-tiles", metavar="URL", help=help)
    add("--map-credit", metavar="TEXT", help="the credit that the tiles' provider asks for")


def check(arguments: argparse.Namespace) -> None:
    """Needs no server, so it can fail before a long load."""
    page, backdrop = arguments.map, arguments.map_backdrop
    if not page and (backdrop or arguments.map_tiles or arguments.map_credit):
        raise UsageError("--map-backdrop, --map-tiles and --map-credit go with --map FILE.html")
    # The extension also keeps a slip of the hand from overwriting a data file.
    if page and not (page.suffix.lower() in (".html", ".htm") and page.parent.is_dir()):
        raise invalid("--map", str(page), "a .html file in a folder that exists")
    if page and arguments.brief:
        raise UsageError("--map draws each match, so it does not go with --brief")
    if arguments.map_credit and not arguments.map_tiles:
        raise UsageError("--map-credit goes with --map-tiles")
    has_tiles = _tiles(arguments) is not None
    if backdrop not in (None, _NO_BACKDROP):
        if has_tiles:
            raise UsageError("give either --map-backdrop or --map-tiles, not both")
        if not (parts.is_extract(backdrop) and Path(backdrop).is_file()):
            allowed = f"a file that exists and ends in one of {parts.EXTRACT_EXTENSIONS}, or 'none'"
            raise invalid("--map-backdrop", backdrop, allowed)
        geo_library("shapely")


def extract_among_files(arguments: argparse.Namespace) -> Path | None:
    """Of one role's extracts the largest, since the others may hold only a few places."""
    if not arguments.map:
        return None
    named = files.data_files(connecting.named_files(arguments), arguments)
    for role in reversed(files.ROLES):
        paths = (parts.parts_of(Path(file.path)) for file in named if file.kind == role)
        if extracts := list(filter(parts.is_extract, chain.from_iterable(paths))):
            return max(extracts, key=lambda path: path.stat().st_size)
    return None


def write(
    runs: Sequence[Columns],
    client: Client | Engine,
    question: Question,
    arguments: argparse.Namespace,
    extract: Path | None,
) -> None:
    """`extract` gives the backdrop, unless a flag says otherwise."""
    from nearwise_server.output.map.page import write_map

    tiles, chosen = _tiles(arguments), arguments.map_backdrop
    if tiles or chosen == _NO_BACKDROP:
        extract = None
    elif chosen:
        extract = Path(chosen)
    draw = _backdrop if chosen else _backdrop_if_possible
    if runs[0].planar and (tiles or extract):
        say("planar positions have no place on the globe, so the map has no streets or tiles")
    walked = [
        at
        for at, each in enumerate(question.preferences)
        if isinstance(each, Near)
        and (question.options.get("walk") if each.walk is None else each.walk)
    ]
    write_map(
        runs,
        arguments.map,
        backdrop=partial(draw, extract) if extract else None,
        tiles=tiles,
        routes=_routes(runs, client, question, arguments.timeout) if walked else (),
        walked=walked,
        minutes=question.is_in_minutes,
    )
    is_bare = not (tiles or extract or chosen or runs[0].planar)
    say(f"wrote {arguments.map}" + "; for streets, add --map-backdrop city.osm.pbf" * is_bare)


def _tiles(arguments: argparse.Namespace) -> Tiles | None:
    if arguments.map_tiles is None:
        return None
    return Tiles.parse(arguments.map_tiles, arguments.map_credit or "")


def _backdrop(extract: Path, scene: Scene) -> Backdrop | None:
    from nearwise_server.ingest.backdrop.drawing import read_backdrop

    with progress(f"drawing the streets of {extract}"):
        backdrop = read_backdrop(extract, scene)
    if backdrop is None:
        say(f"{extract} has no streets, water or parks round the hits")
    return backdrop


def _backdrop_if_possible(extract: Path, scene: Scene) -> Backdrop | None:
    """One that nobody asked for must not cost the map."""
    try:
        return _backdrop(extract, scene)
    except UserError as error:
        say(f"the map has no streets: {error}")
        return None


def _routes(
    runs: Sequence[Columns], client: Client | Engine, question: Question, timeout: float | None
) -> list[dict[int, Route]]:
    """From a search of their own, so that the ranking may be long and is printed as asked."""
    matches = range(runs[0].match_count)
    every_hit = ((run, row) for run in runs for row in range(run.size))
    first = list(islice(every_hit, min(MOST_ROUTED_HITS, _MOST_ROUTES // len(matches))))
    if not first:
        return []

    def pair(run: Columns, row: int, match: int) -> tuple[str, int, str]:
        """A write between the two searches may have given a hit another match."""
        return run.text(ID, row), match, run.text(OWN_TEXTS + MATCH_TEXTS * match + ID, row)

    paging = "resume_token", "allow_newer_revision", "total"
    options = {name: value for name, value in question.options.items() if name not in paging}
    options |= {"ids": [run.text(ID, row) for run, row in first], "k": len(first), "routes": True}
    with client.search(question.preferences, timeout=timeout, **options) as stream:
        found = {
            pair(run, row, match): run.route(match, row)
            for run, _ in stream.runs()
            for row in range(run.size)
            for match in matches
        }
    return [
        {match: route for match in matches if (route := found.get(pair(run, row, match)))}
        for run, row in first
    ]
