"""People's files in, `Rows` out, and back again.

The imports wait for the first call, so that `ingest.options` loads without pyarrow.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from nearwise_server.ingest.options import ReadOptions

if TYPE_CHECKING:
    from nearwise_server.ingest.summary import LoadSummary
    from nearwise_server.model.rows import Kind, Rows


def read_rows(
    path: str | Path, kind: Kind, options: ReadOptions | None = None
) -> tuple[Rows, LoadSummary]:
    """Read and check a file, or the parts in a folder or a glob. The extension gives the format."""
    from nearwise_server.ingest.reading import read

    return read(Path(path), kind, options or ReadOptions())


def write_rows(rows: Rows, path: str | Path) -> None:
    """Write a file that `read_rows` gives back unchanged, or refuse and write nothing."""
    from nearwise_server.ingest.export import write

    write(rows, Path(path))
