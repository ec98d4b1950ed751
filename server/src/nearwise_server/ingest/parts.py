"""The files that a path stands for: itself, or the parts in a folder, a glob or a shell's list."""

import glob
from collections.abc import Sequence
from pathlib import Path

from nearwise_server.model.errors import UserError

EXTRACT_EXTENSIONS = ".pbf .osm .osm.gz .osm.bz2"
GTFS_STOPS = "stops.txt"
# Beside the stops, they say what calls at each.
GTFS_SERVICES = ("routes.txt", "trips.txt", "stop_times.txt")
_SHAPEFILE_SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
# No path holds a NUL.
_BETWEEN_PATHS = "\0"


def together(paths: Sequence[str]) -> str:
    """One path that stands for them all."""
    return _BETWEEN_PATHS.join(paths)


def shown(path: str | Path) -> str:
    first, *others = str(path).split(_BETWEEN_PATHS)
    return f"{first} and {len(others):,} more" if others else first


def matches(path: str | Path) -> list[Path]:
    """The files and folders that exist under this name, or else fit it as a glob."""
    if _BETWEEN_PATHS in str(path):
        found = [Path(name) for name in str(path).split(_BETWEEN_PATHS)]
    elif Path(path).exists():
        return [Path(path)]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        typed = set(Path(path).parts)
        found = [each for each in found if not any(map(_is_private, set(each.parts) - typed))]
    return [match for match in found if not _is_private(match.name)]


def is_extract(path: str | Path) -> bool:
    return str(path).lower().endswith(tuple(EXTRACT_EXTENSIONS.split()))


def files_of(path: Path) -> list[Path]:
    """Every file on whose content a load of `path` depends."""
    return [file for part in parts_of(path) for file in with_sidecars(part)]


def parts_of(path: Path) -> list[Path]:
    """In the order of their names. A file is its own part, even if it is missing."""
    if not (found := matches(path)):
        if glob.escape(str(path)) != str(path):
            raise UserError("no file matches it")
        return [path]
    parts = {part for match in found for part in (_inside(match) if match.is_dir() else [match])}
    if not parts:
        raise UserError("it is a folder with no files")
    return sorted(parts)


def _inside(folder: Path) -> list[Path]:
    if (folder / GTFS_STOPS).is_file():
        return [folder / GTFS_STOPS]
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(_is_private, path.relative_to(folder).parts))
    ]


def _is_private(name: str) -> bool:
    """Writers keep their own affairs under names such as _SUCCESS, _temporary and .part-0.crc."""
    return name.startswith(("_", "."))


def with_sidecars(part: Path) -> list[Path]:
    beside = []
    if part.name == GTFS_STOPS:
        beside = [part.with_name(name) for name in GTFS_SERVICES]
    elif part.suffix.lower() == ".shp":
        spellings = (each for suffix in _SHAPEFILE_SIDECARS for each in (suffix, suffix.upper()))
        beside = [part.with_suffix(suffix) for suffix in spellings]
    return [part, *filter(Path.exists, beside)]
