"""Puts the page together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from string import Template

import numpy as np
import pyarrow as pa

from nearwise.columns import Columns
from nearwise_server.model.errors import UserError
from nearwise_server.model.maps import Backdrop, Mercator, Points, Scene
from nearwise_server.model.query import METRES_A_MINUTE, meant_name
from nearwise_server.output.map.packing import STEPS_A_UNIT, packed, positions
from nearwise_server.output.map.ranking import Projection, Ranking
from nearwise_server.output.map.tiles import Tiles

# For each of the first few hits, by column of matches: longitudes and latitudes.
type Routes = Sequence[Mapping[int, Sequence[tuple[float, float]]]]

# In the order in which they need each other.
_SCRIPTS = ("unpacking", "ranking", "view", "backdrop", "dots", "marks", "sidebar", "input", "main")
# So many hits get a detailed backdrop, and have their matches within it.
_BEST = 100
# Planar data, whatever its unit, is spread over this many of the map's.
_PLANAR_SPAN = 1e6


def write_map(
    runs: Sequence[Columns],
    path: str | Path,
    *,
    backdrop: Callable[[Scene], Backdrop | None] | None = None,
    tiles: Tiles | None = None,
    routes: Routes = (),
    walked: Collection[int] = (),
    minutes: bool = False,
) -> None:
    """`walked` holds the places of preferences. `backdrop` is called once the hits are placed."""
    ranking = Ranking(runs)
    heading = ranking.heading
    shown = np.concatenate([ranking.points, ranking.match_points(_BEST)])
    content: dict[str, object] = {"stepsAUnit": STEPS_A_UNIT, "metresAMinute": METRES_A_MINUTE}
    project: Projection
    if heading.planar or not ranking.size:
        tiles = None
        project, content["planarUnit"] = _planar(shown)
    else:
        plane = Mercator(*_middle(ranking.points))
        project = plane.project
        content["globe"] = {"lon": plane.lon, "northing": plane.northing, "radius": plane.radius}
        flat = project(shown)
        (west, south), (east, north) = flat.min(axis=0), flat.max(axis=0)
        scene = Scene(plane, (west, south, east, north), project(ranking.points[:_BEST]))
        if backdrop and (drawn := backdrop(scene)):
            content["backdrop"] = _backdrop(drawn)
    content |= {
        "tiles": tiles and {"template": tiles.template, "credit": tiles.credit},
        "total": ranking.total,
        "firstRank": heading.first_rank,
        "wishes": [_wish(heading, at, at in walked, minutes) for at in range(len(heading.wishes))],
        "hits": ranking.hits(project),
        "matches": [ranking.matches(match, project) for match in range(heading.match_count)],
        "attributes": ranking.attributes(),
        "routes": _routes(routes, project),
        "routedCount": len(routes),
    }
    # Users' text is all within the data, which is base 64 and so cannot be taken for markup.
    page = Template(_asset("page.html")).substitute(
        images=tiles.origin if tiles else "'none'",
        style=_asset("page.css"),
        data=packed(content),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{path}: it cannot be written: {error.strerror}") from error


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _middle(degrees: Points) -> tuple[float, float]:
    """Longitudes are averaged as directions, so that the date line does not split the map."""
    lon = np.angle(np.exp(1j * np.radians(degrees[:, 0])).sum(), deg=True)
    return float(lon), float(np.median(degrees[:, 1]))


def _planar(points: Points) -> tuple[Projection, float]:
    """And how many of the data's units one of the map's is."""
    corner = points.min(axis=0) if len(points) else np.zeros(2)
    span = float(np.max(points - corner, initial=0)) or 1.0
    unit = span / _PLANAR_SPAN
    # What an `Away` has found may lie any distance off, and must still fit a position.
    limit = 100 * _PLANAR_SPAN
    return lambda each: np.clip((each - corner) / unit, -limit, limit), unit


def _wish(heading: Columns, at: int, is_walked: bool, minutes: bool) -> dict[str, object]:
    side, _, attribute = heading.wishes[at].partition(": ")
    is_number = side in ("lower", "higher")
    return {
        "title": heading.titles[at],
        "columns": [at, *heading.others_of(at)],
        "attribute": meant_name(attribute, heading.attribute_names) if is_number else None,
        "isAway": side == "away",
        "isWalked": is_walked,
        "inMinutes": minutes and side != "away",
    }


def _routes(routes: Routes, project: Projection) -> dict[str, object]:
    found = {(row, at): route for row, own in enumerate(routes) for at, route in own.items()}
    rows, columns = np.array(list(found), np.int64).reshape(-1, 2).T
    points = np.concatenate([np.empty((0, 2)), *map(np.array, found.values())])
    sizes = np.array(list(map(len, found.values())), np.int64)
    return positions(project(points)) | {"rows": rows, "columns": columns, "sizes": sizes}


def _backdrop(backdrop: Backdrop) -> dict[str, object]:
    layers = {
        name: positions(paths.points) | {"sizes": paths.sizes, "holes": paths.holes}
        for name, paths in backdrop.layers.items()
    }
    names = positions(backdrop.name_places.reshape(-1, 2))
    names["texts"] = pa.array(backdrop.names, pa.string())
    return {"layers": layers, "names": names, "box": [STEPS_A_UNIT * at for at in backdrop.box]}
