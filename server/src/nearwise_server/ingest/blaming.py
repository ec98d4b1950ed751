"""Turns whatever stops a load into one line that names the file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from nearwise_server.ingest.options import ReadOptions
from nearwise_server.ingest.roles.pairs import UnsettledOrder
from nearwise_server.model.errors import UserError
from nearwise_server.model.escaping import printable

# What libraries raise for a file that is missing, cut short or of another format.
_DAMAGE = (
    OSError,
    EOFError,
    OverflowError,
    RecursionError,
    ValueError,
    zlib.error,
    zipfile.BadZipFile,
    pa.ArrowException,
)


@contextmanager
def blaming(name: str, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnsettledOrder as error:
        raise UnsettledOrder(printable(f"{name}: {error}"), error.column, error.sample) from error
    except UserError as error:
        raise UserError(printable(f"{name}: {error}"), error.reason, error.field) from error
    except UnicodeError as error:
        raise UserError(
            f"{name}: its text is not {options.encoding or 'UTF-8'}; name its encoding with"
            " --encoding, such as cp1252, gb18030, shift_jis or utf-16"
        ) from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(printable(f"{name}: it cannot be read: {cause}")) from error
