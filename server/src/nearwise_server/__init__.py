"""The Nearwise server, and `Engine`, which is its search in your own process.

pyproject.toml lists the order in which the packages here import each other.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearwise_server.engine.engine import Engine
    from nearwise_server.engine.inputs import Input

__all__ = ["Engine", "Input"]


def __getattr__(name: str) -> object:
    """The engine takes half a second to import, which a command that asks a server must not pay."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nearwise_server.engine import engine

    return getattr(engine, name)
