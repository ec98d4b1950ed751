"""What an `Engine` is given: paths and frames, and the options for reading them.

The readers are imported when they are needed, as a saved or cached index needs none.
"""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from nearwise import _checks as check
from nearwise.frames import Frame, is_frame, read_frame
from nearwise_server.index.collection import Collection
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.street_coverage import street_report
from nearwise_server.ingest.summary import LoadSummary, StreetSummary
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.streets import Streets

_OPTIONS = {option.name: option.type for option in fields(ReadOptions)}
_FLAG = re.compile(
    r"(?<![\w'-])--(?P<name>{})\b(?: (?P<value>EPSG:\d+|none|'[^']*'))?".format(
        "|".join(name.replace("_", "-") for name in _OPTIONS)
    )
)


class Input:
    """A path or a frame, with options for reading it alone: `Input(path, encoding="cp1252")`."""

    def __init__(self, source: Any, **options: Any):
        if "kinds" in options:
            raise TypeError("kinds are the same for all inputs; give them to Engine")
        self.source = source
        self.options = checked_options(options)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise check.wrong_type("an option's name", name, f"one of {', '.join(_OPTIONS)}")
        if value is None:
            continue
        if _OPTIONS[name] is bool:
            checked[name] = check.flag(name, value)
        elif _OPTIONS[name] is str:
            checked[name] = check.text(name, str(value) if isinstance(value, PathLike) else value)
        else:
            checked[name] = check.texts(name, [value] if isinstance(value, str) else value)
    return checked


class Wanted:
    """An input with all its options. Errors blame the argument `field`."""

    summary: LoadSummary

    def __init__(self, given: Any, field: str, kind: Kind, shared: Mapping[str, Any]):
        source, own = (given.source, given.options) if isinstance(given, Input) else (given, {})
        self.field, self.kind, self.options = field, kind, ReadOptions(**{**shared, **own})
        self.source: Path | Frame
        if isinstance(source, str | PathLike):
            self.source = Path(source).expanduser()
        elif is_frame(source):
            self.source = read_frame(field, source)
        else:
            allowed = "a path, a DataFrame, a GeoDataFrame or an Arrow table"
            raise check.wrong_type(field, type(source), allowed)

    def read(self, **more: Any) -> Rows:
        from nearwise_server.ingest import reading

        options = replace(self.options, **more)
        try:
            if isinstance(self.source, Path):
                rows, summary = reading.read(self.source, self.kind, options)
            else:
                rows, summary = reading.read_frame(self.source, self.field, self.kind, options)
        except UserError as error:
            error.field = error.field or self.field
            raise
        summary.notes[:] = map(in_arguments, summary.notes)
        summary.columns = {role: in_arguments(text) for role, text in summary.columns.items()}
        self.summary = summary
        return rows


class WantedStreets:
    """An extract. Of the options that all inputs share, only a region in degrees applies."""

    def __init__(self, given: Any, field: str, shared: Mapping[str, Any]):
        source, own = (given.source, given.options) if isinstance(given, Input) else (given, {})
        if not isinstance(source, str | PathLike):
            raise check.wrong_type(field, type(source), "the path of an OpenStreetMap extract")
        if others := own.keys() - {"region"}:
            raise check.wrong_type(f"an option of {field}", min(others), "region")
        self.field, self.path = field, Path(source).expanduser()
        self.region = own.get("region", "" if shared.get("planar") else shared.get("region", ""))
        self.summary = StreetSummary(str(self.path))

    def read(self) -> Streets:
        from nearwise_server.ingest.osm.streets import read_streets

        try:
            return read_streets(self.path, self.region, self.summary)
        except UserError as error:
            error.field = error.field or self.field
            raise


def read_all(
    inputs: Mapping[str, Wanted], streets: Mapping[str, WantedStreets]
) -> tuple[dict[str, Rows], dict[str, Streets]]:
    from nearwise_server.ingest.osm.files import read_once
    from nearwise_server.ingest.osm.places import SELECTS_NOTHING
    from nearwise_server.ingest.osm.streets import street_load
    from nearwise_server.ingest.roles.pairs import read_together
    from nearwise_server.ingest.roles.swapped_axes import swapped_axes_warnings

    files = [(w.source, w.kind, w.options) for w in inputs.values() if isinstance(w.source, Path)]
    try:
        with read_once([*files, *(street_load(w.path, w.region) for w in streets.values())]):
            collections = read_together({name: wanted.read for name, wanted in inputs.items()})
            networks = {name: wanted.read() for name, wanted in streets.items()}
    except UserError as error:
        raise UserError(in_arguments(str(error)), error.reason, error.field) from None
    for summary in (wanted.summary for wanted in inputs.values()):
        if summary.skipped:
            causes = ", ".join(f"{count:,} ({cause})" for cause, count in summary.skipped.items())
            warn(f"{summary.file}: skipped {causes}")
        for note in summary.notes:
            if note.startswith(in_arguments(SELECTS_NOTHING)):
                warn(f"{summary.file}: {note}")
    for warning in swapped_axes_warnings(collections.values()):
        warn(warning)
    return collections, networks


def report_streets(snapshot: Snapshot, collections: Iterable[Collection]) -> dict[str, list[str]]:
    """Warns of collections that the streets do not cover. Returns what is said of each network."""
    report = street_report(list(snapshot.streets.values()), collections)
    for warning in report.warnings.values():
        warn(warning)
    return report.lines


def warn(message: str) -> None:
    """What the command line would have printed, and a notebook's user must not miss."""
    warnings.warn(in_arguments(message), stacklevel=4)


def in_arguments(message: str) -> str:
    """The readers' advice names flags: `--crs EPSG:25833` becomes `crs='EPSG:25833'`."""

    def argument(found: re.Match[str]) -> str:
        name, value = found["name"].replace("-", "_"), found["value"]
        if _OPTIONS[name] is bool:
            return f"{name}=True" + (f" {value}" if value else "")
        return f"{name}={value.strip(chr(39))!r}" if value else name

    return _FLAG.sub(argument, message)
