"""The slow steps before serving: the kernels, and the index of plain files."""

from collections.abc import Callable, Mapping

from nearwise_server.index.content_hash import content_hash
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.rows import Rows
from nearwise_server.precompile import warm_up

Load = Callable[[], Mapping[str, Rows]]
Progress = Callable[[str], None]


def load_kernels(progress: Progress) -> None:
    progress("loading the search kernels (the first run compiles them, which takes a minute)")
    warm_up()


def index_files(load: Load, progress: Progress, kinds_file: str = "") -> Snapshot:
    # Files first, so that a mistake in one does not wait for the compiler.
    kinds, collections = load_table(kinds_file), load()
    load_kernels(progress)
    revision = content_hash(collections, kinds)
    return Snapshot.build(collections, revision, read_only=True, progress=progress, kinds=kinds)
