"""Libraries of the `geo` extra, imported when a file first needs them."""

import importlib
from typing import Any

from nearwise_server.model.errors import UserError


def geo_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs {name}, which is in the geo extra: pip install 'nearwise-server[geo]'"
        ) from error
