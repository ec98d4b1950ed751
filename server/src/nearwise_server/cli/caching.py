"""Whether, and under what key, a command keeps the index of its files."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nearwise_server.cli import files
from nearwise_server.cli.console import tell
from nearwise_server.cli.parsing import Flags, from_environment
from nearwise_server.ingest.parts import files_of
from nearwise_server.serving.loading import FileLoad, Load


def add_flag(flags: Flags) -> None:
    help = "read and index the files anew, and keep nothing for the next run"
    flags.add_argument("--no-cache", action="store_true", help=help)


def load_of(data_files: Sequence[files.DataFile], arguments: argparse.Namespace) -> Load:
    is_cached = not (arguments.no_cache or from_environment("no_cache", bool))
    read, paths = partial(files.load, data_files), partial(_paths, data_files)
    return FileLoad(read, tell, data_files, paths, is_cached)


def _paths(data_files: Sequence[files.DataFile]) -> list[Path]:
    paths = []
    for file in data_files:
        paths += files_of(Path(file.path))
        if file.options.aliases:
            paths.append(Path(file.options.aliases))
        if file.options.kinds:
            paths.append(Path(file.options.kinds).expanduser())
    return list(dict.fromkeys(paths))
