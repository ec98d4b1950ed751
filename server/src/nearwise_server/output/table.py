"""Hits as a table for a terminal."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TextIO

from rich.cells import cell_len, set_cell_size

from nearwise import Hit, Match
from nearwise.columns import Columns
from nearwise.hits import BriefMatch, hits_of
from nearwise_server.model.escaping import printable
from nearwise_server.model.query import METRES_A_MINUTE, meant_name

# Later rows are written as they come, in the widths that these set.
_MEASURED_ROWS = 100
_MAX_NAME_WIDTH = 36
# Rank and score.
_RIGHT_ALIGNED = 2


def write_table(runs: Iterator[Columns], file: TextIO, minutes: bool) -> None:
    first_run = next(runs)
    hits = chain.from_iterable(map(hits_of, chain([first_run], runs)))
    rows = (_cells(hit, first_run, minutes) for hit in hits)
    first = list(islice(rows, _MEASURED_ROWS))
    if not first:
        return
    header = ["rank", "score", "id", "name", *map(_shortened, first_run.titles)]
    widths = [max(map(cell_len, column)) for column in zip(header, *first, strict=True)]
    for row in chain([header, ["-" * width for width in widths]], first, rows):
        cells = []
        for position, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if position < _RIGHT_ALIGNED else cell + padding)
        file.write("  ".join(cells).rstrip() + "\n")


def _format_score(score: float) -> str:
    return f"{score:.4f}" if score >= 0.001 else f"{score:.1e}"


def _format_plain(match: Match) -> str:
    return f"{match.distance:.4g}"


def _format_metres(match: Match) -> str:
    return f"{match.distance:.0f} m" if match.distance < 9999 else f"{match.distance / 1000:.0f} km"


def _format_minutes(match: Match) -> str:
    return f"{match.distance / METRES_A_MINUTE:.1f} min"


def _shown_name(match: Match) -> str:
    return match.name or match.kind.replace("_", " ") or match.feature_id


def _cells(hit: Hit, run: Columns, minutes: bool) -> list[str]:
    cells = [str(hit.rank), _format_score(hit.score), printable(hit.id), _shortened(hit.name)]
    in_units = _format_plain if run.planar else _format_metres
    for match, wish in zip(hit.matches, run.wishes, strict=True):
        side, _, attribute = wish.partition(": ")
        if match is not None:
            # Nobody walks to a nuisance.
            in_minutes = minutes and side != "away"
            cells.append(_match_cell(match, _format_minutes if in_minutes else in_units))
        elif side in ("lower", "higher") and isinstance(
            number := hit.attributes.get(meant_name(attribute, hit.attributes)), float
        ):
            cells.append(f"{number:.10g}")
        else:
            cells.append("-")
    return cells


def _match_cell(match: Match, how_far: Callable[[Match], str]) -> str:
    name = "" if isinstance(match, BriefMatch) else _shortened(_shown_name(match))
    distance = how_far(match)
    if others := match.others:
        farthest = max(match, *others, key=lambda each: each.distance)
        distance += f", {len(others) + 1} within {how_far(farthest)}"
    return f"{name} ({distance})" if name else distance


def _shortened(text: str) -> str:
    text = printable(text)
    if cell_len(text) <= _MAX_NAME_WIDTH:
        return text
    return set_cell_size(text, _MAX_NAME_WIDTH - 1) + "…"
