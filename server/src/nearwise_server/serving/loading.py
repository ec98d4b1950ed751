"""The slow steps before serving: the kernels, and the index of plain files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nearwise_server.serving import load_cache

if TYPE_CHECKING:
    from nearwise_server.index.snapshot import Snapshot
    from nearwise_server.model.rows import Rows
    from nearwise_server.model.streets import Streets

Progress = Callable[[str], None]
Report = Callable[[str], None]
type Loaded = Mapping[str, Rows | Streets]


@dataclass(frozen=True)
class FileLoad:
    """A load that says what it understood, and whose index may be kept for the next run."""

    # Tells its argument what it understood of the files.
    read: Callable[[Report], Loaded]
    report: Report
    # All that the result depends on: something with a full `repr`, and the content of files.
    settings: object
    paths: Callable[[], list[Path]]
    is_cached: bool

    def fingerprint(self) -> load_cache.Fingerprint | None:
        return load_cache.fingerprint(self.settings, self.paths) if self.is_cached else None


Load = Callable[[], Loaded] | FileLoad


def load_kernels(progress: Progress, for_writes: bool = False) -> None:
    progress("loading the search kernels (the first run compiles them, in about half a minute)")
    from nearwise_server.precompile import warm_up, warm_up_walks, warm_up_writes

    warm_up()
    if for_writes:
        warm_up_writes()
        # A store may be given streets at any time.
        warm_up_walks()


def index_files(
    load: Load, progress: Progress, kinds_file: str = "", to_serve: bool = False
) -> Snapshot:
    """A server maps even an index that it has just built, so only what is read takes memory."""
    if not isinstance(load, FileLoad):
        return _index(load, progress, kinds_file)
    before = load.fingerprint()
    if before and (found := load_cache.find(before.key)):
        snapshot, messages = found
        for message in messages:
            load.report(message)
        load_kernels(progress)
        return snapshot
    messages = []

    def report(message: str) -> None:
        messages.append(message)
        load.report(message)

    snapshot = _index(lambda: load.read(report), progress, kinds_file)
    if snapshot.streets:
        from nearwise_server.ingest.street_coverage import report_on

        for message in report_on(snapshot).messages():
            report(message)
    # A file that changed meanwhile was not read as the key says.
    if before and before == load.fingerprint():
        load_cache.keep(before.key, snapshot, messages)
        if to_serve and (found := load_cache.find(before.key)):
            return found[0]
    return snapshot


def _index(load: Callable[[], Loaded], progress: Progress, kinds_file: str) -> Snapshot:
    from nearwise_server.kinds.vocabulary import load_table

    # Files first, so that a mistake in one does not wait for the engine's imports or the compiler.
    kinds, loaded = load_table(kinds_file), load()
    load_kernels(progress)

    from nearwise_server.index.content_hash import content_hash
    from nearwise_server.index.snapshot import Snapshot
    from nearwise_server.model.streets import apart

    revision, (collections, streets) = content_hash(loaded, kinds), apart(loaded)
    return Snapshot.build(
        collections, revision, read_only=True, progress=progress, kinds=kinds, streets=streets
    )
