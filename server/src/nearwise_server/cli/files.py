"""The data files named on a command line, and how each is to be read."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearwise_server.cli.console import progress, tell
from nearwise_server.cli.parsing import AddFile, Flags, Subject, UsageError, comma_list, given
from nearwise_server.ingest import parts, read_rows
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.model.errors import UserError
from nearwise_server.settings import flag

if TYPE_CHECKING:
    from nearwise_server.model.rows import Rows
    from nearwise_server.model.streets import Streets

KINDS = ("objects", "features")
STREETS = "streets"
# Of all that a file can be loaded as.
ROLES = (*KINDS, STREETS)
READ_OPTIONS = {option.name: option.type for option in fields(ReadOptions)}

_READ_FLAGS: dict[str, dict[str, Any]] = {
    "planar": {"help": "positions are x and y in any unit, not latitude and longitude"},
    "encoding": {"metavar": "NAME", "help": "of the text, such as cp1252 (default: UTF-8)"},
    "skip_bad_rows": {"help": "skip and count faulty rows instead of stopping at the first"},
    "keep_closed": {"help": "also load places that the file marks as closed for good"},
    "region": {"metavar": "WEST,SOUTH,EAST,NORTH", "help": "load only what touches this box"},
    "id_column": {"metavar": "COLUMN", "help": "'none' numbers the rows"},
    "name_column": {"metavar": "COLUMN", "help": "the name to show, or 'none'"},
    "lat_column": {"metavar": "COLUMN", "help": "latitude, or y; or pairs that start with it"},
    "lon_column": {"metavar": "COLUMN", "help": "longitude, or x; or pairs that start with it"},
    "geometry_column": {"metavar": "COLUMN", "help": "holds WKT, WKB, GeoJSON or pairs"},
    "text_columns": {"metavar": "A,B", "type": comma_list, "help": "the words of features"},
    "decimal": {"metavar": "MARK", "help": "'.' or ',' (default: as the numbers show)"},
    "dates": {"metavar": "dmy|mdy", "help": "for dates that could be day first or month first"},
    "crs": {"help": "such as EPSG:25833, in place of any that the file declares"},
    "tag": {
        "metavar": "KEY[=A,B]",
        "action": "append",
        "help": "the OpenStreetMap elements to take; repeats (default: hotels as objects, and"
        " places of every kind as features). Given for all files, it chooses the objects",
    },
    "aliases": {"metavar": "FILE", "help": "extra words for features' text"},
    "kinds": {"metavar": "FILE", "help": "more kinds of place and phrases for them, in TOML"},
    "layer": {"metavar": "NAME", "help": "a layer, a file in a zip, a sheet or a JSON array"},
}


@dataclass(frozen=True)
class DataFile:
    collection: str
    kind: str
    path: str
    options: ReadOptions

    def read(self, report: Callable[[str], None] = tell, **more: Any) -> Rows:
        from nearwise_server.model.rows import Kind

        with progress(f"reading {parts.shown(self.path)}"):
            rows, summary = read_rows(self.path, Kind(self.kind), replace(self.options, **more))
        report(str(summary))
        return rows

    def read_streets(self, report: Callable[[str], None] = tell) -> Streets:
        from nearwise_server.ingest.osm.streets import read_streets
        from nearwise_server.ingest.summary import StreetSummary

        summary = StreetSummary(parts.shown(self.path))
        with progress(f"reading the streets of {summary.file}"):
            streets = read_streets(self.path, self.options.region, summary)
        report(str(summary))
        return streets


def load(files: Sequence[DataFile], report: Callable[[str], None]) -> dict[str, Rows | Streets]:
    from nearwise_server.ingest.osm.files import read_once
    from nearwise_server.ingest.osm.streets import street_load
    from nearwise_server.ingest.roles.pairs import read_together
    from nearwise_server.ingest.roles.swapped_axes import swapped_axes_warnings
    from nearwise_server.model.rows import Kind
    from nearwise_server.model.validation import check_collection_name

    for file in files:
        check_collection_name(file.collection)
    of_rows = [file for file in files if file.kind != STREETS]
    of_streets = [file for file in files if file.kind == STREETS]
    loads = [(Path(file.path), Kind(file.kind), file.options) for file in of_rows]
    loads += [street_load(Path(file.path), file.options.region) for file in of_streets]
    with read_once(loads):
        try:
            rows = read_together({file.collection: partial(file.read, report) for file in of_rows})
            streets = {file.collection: file.read_streets(report) for file in of_streets}
        except UserError as error:
            raise _with_hint(error) from None
    for warning in swapped_axes_warnings(rows.values()):
        report(warning)
    return rows | streets


def _with_hint(error: UserError) -> UserError:
    own = [
        flag(name) for name, kind in READ_OPTIONS.items() if kind is not bool and name != "kinds"
    ]
    if not (named := re.search("|".join(own), str(error))):
        return error
    hint = f"for this file alone, put --with {named[0][2:]}=... after it"
    return UserError(f"{error} ({hint})", error.reason, error.field)


def add_file_flags(flags: Flags, or_name: bool) -> None:
    for kind, what in zip(KINDS, ("what gets ranked", "what surrounds it"), strict=True):
        help = f"{what}: a file, a folder or a glob; repeats" + (
            "; or a collection's NAME" if or_name else ""
        )
        flags.add_argument(
            f"--{kind}", action=AddFile, const=kind, metavar="[NAME=]FILE", help=help
        )
    help = "an OpenStreetMap extract to walk on; repeats" + (
        "; or a NAME (default with --walk: the extract among the other files)" if or_name else ""
    )
    flags.add_argument("--streets", action=AddFile, const=STREETS, metavar="[NAME=]FILE", help=help)


def add_read_flags(flags: Flags) -> None:
    for name, kind in READ_OPTIONS.items():
        switch: dict[str, Any] = {"action": "store_true", "default": None} if kind is bool else {}
        flags.add_argument(flag(name), **switch, **_READ_FLAGS[name])


def _add_street_flags(flags: Flags) -> None:
    flags.add_argument("--region", **_READ_FLAGS["region"])


def data_files(named: Sequence[Subject], arguments: argparse.Namespace) -> list[DataFile]:
    files: dict[str, DataFile] = {}
    for subject in named:
        name, equals, path = subject.value.partition("=")
        # A path may have an equals sign of its own, as in "year=2024/flats.parquet".
        if not equals or os.sep in name or parts.matches(subject.value):
            name, path = subject.role, subject.value
        if name in files:
            raise UsageError(
                f"two files would both be the collection {name!r}; name them as in"
                f" --{subject.role} NAME={parts.shown(path)}"
            )
        shared = given(arguments, READ_OPTIONS)
        if subject.role == STREETS:
            # A planar region is not in degrees.
            region = "" if shared.get("planar") else shared.get("region", "")
            region = subject.options(_add_street_flags).get("region", region)
            files[name] = DataFile(name, STREETS, path, ReadOptions(region=region))
            continue
        own = subject.options(add_read_flags)
        if "kinds" in own:
            raise UsageError("kinds are the same for all files; give --kinds FILE, without --with")
        # Beside a file of objects, a tag that is given for all files chooses the objects.
        if subject.role == "features" and any(each.role == "objects" for each in named):
            shared.pop("tag", None)
        options = shared | own
        files[name] = DataFile(name, subject.role, path, ReadOptions(**options))
    return list(files.values())


def with_streets(files: Sequence[DataFile]) -> list[DataFile]:
    """Unless some are given, streets come from the extract that gives the features or objects."""
    if any(file.kind == STREETS for file in files):
        return list(files)
    for kind in reversed(KINDS):
        extracts = [file for file in files if file.kind == kind and parts.is_extract(file.path)]
        if len({Path(file.path).absolute() for file in extracts}) > 1:
            raise UsageError(f"several extracts give {kind}; choose one to walk on with --streets")
        if extracts:
            regions = {"" if file.options.planar else file.options.region for file in extracts}
            options = ReadOptions(region=regions.pop() if len(regions) == 1 else "")
            if any(file.collection == STREETS for file in files):
                raise UsageError(f"a collection is called {STREETS!r}; give --streets NAME=FILE")
            return [*files, DataFile(STREETS, STREETS, extracts[0].path, options)]
    raise UsageError(
        "walking needs streets, and no file here has any; add an OpenStreetMap extract of the"
        " area, as in --streets city.osm.pbf"
    )
