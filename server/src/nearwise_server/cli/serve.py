"""`nearwise serve`. A flag wins over its NEARWISE_* variable."""

import argparse
from dataclasses import fields
from typing import Any

from nearwise_server.cli import caching, files
from nearwise_server.cli.parsing import (
    Parser,
    Subject,
    UsageError,
    add_with,
    from_environment,
    given,
    number,
    subjects,
    variable,
)
from nearwise_server.settings import Settings, flag


def flags(parser: Parser) -> None:
    group = parser.add_argument_group("plain files, served read-only")
    files.add_file_flags(group, or_name=False)
    files.add_read_flags(group)
    add_with(parser, "options for the file before it alone: --objects a.csv --with encoding=cp1252")

    group = parser.add_argument_group("server")
    parser.epilog = "Each flag can also come from the environment: --max-streams is"
    parser.epilog += " NEARWISE_MAX_STREAMS."
    for setting in fields(Settings):
        help = setting.metadata["help"]
        if setting.metadata["secret"]:
            parser.epilog += f" {variable(setting.name)} has no flag: {help}."
        elif setting.name in files.READ_OPTIONS:
            continue
        elif setting.type is bool:
            group.add_argument(flag(setting.name), action="store_true", default=None, help=help)
        else:
            kind: Any = number if setting.type is float else setting.type
            help += f" (default: {setting.default})" if setting.default else ""
            group.add_argument(
                flag(setting.name), type=kind, metavar=setting.metadata["metavar"], help=help
            )


def serve(arguments: argparse.Namespace) -> None:
    types = {setting.name: setting.type for setting in fields(Settings)}
    named = subjects(arguments, *files.ROLES)
    # Data named by a flag wins over data named by the environment, whichever kind each is.
    if not arguments.store:
        if subjects(arguments, *files.KINDS):
            arguments.store = ""
        # Streets only add to the other files, so each side may come from either.
        for roles in files.KINDS, [files.STREETS]:
            if not subjects(arguments, *roles):
                listed = ((role, from_environment(role, list) or ()) for role in roles)
                named += [Subject(role, value) for role, values in listed for value in values]
    for name, kind in (types | files.READ_OPTIONS).items():
        if getattr(arguments, name, None) is None:
            setattr(arguments, name, from_environment(name, kind))

    settings = Settings(**given(arguments, types))
    if settings.store and named:
        raise UsageError("give either --store or files; nearwise import loads a file into a store")
    if not settings.store and not {subject.role for subject in named} >= set(files.KINDS):
        raise UsageError("give --objects FILE and --features FILE, or --store DIR_OR_URL")
    load = caching.load_of(files.data_files(named, arguments), arguments) if named else None

    from nearwise_server.serving import server

    server.serve(settings, load)
