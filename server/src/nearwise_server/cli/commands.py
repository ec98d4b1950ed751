"""The list of commands."""

import argparse
from importlib.metadata import version

from nearwise_server.cli import importing, info, query, serve, transfer
from nearwise_server.cli.parsing import Parser

_COMMANDS = {
    "demo": (query.demo_flags, query.demo),
    "serve": (serve.flags, serve.serve),
    "query": (query.query_flags, query.query),
    "watch": (query.watch_flags, query.watch),
    "info": (info.flags, info.info),
    "import": (importing.import_flags, importing.import_file),
    "update": (transfer.update_flags, transfer.update_file),
    "export": (transfer.export_flags, transfer.export_file),
}
_SUMMARIES = {
    "demo": "rank Helsinki's hotels for coffee and wifi, on a private server",
    "serve": "run a server, on plain files (read-only) or on a store",
    "query": "rank objects, on a server or straight from files",
    "watch": "print the top k, and again whenever it changes",
    "info": "list collections, their attributes and their commonest words",
    "import": "load a file into a store, also under a running server",
    "update": "change some fields of a store's rows, from a CSV or JSON Lines file",
    "export": "write a store's collection or streets to a file that import reads back",
}


def command_parser() -> Parser:
    parser = Parser(prog="nearwise", description="Ranks places by what surrounds them.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")

    def without_command(arguments: argparse.Namespace) -> None:
        if arguments.version:
            print("nearwise", version("nearwise-server"))
        else:
            parser.error("give a command: " + ", ".join(_COMMANDS))

    parser.set_defaults(run=without_command)
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name, (add_flags, run) in _COMMANDS.items():
        command = commands.add_parser(name, help=_SUMMARIES[name], description=_SUMMARIES[name])
        add_flags(command)
        command.set_defaults(run=run)
    return parser
