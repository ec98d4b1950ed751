"""An engine's folder. Its index is mapped as it is, and only the version that made it can do that.

So the folder also holds the rows, as a store, from which any later version can index them again.
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from nearwise_server.engine.inputs import warn
from nearwise_server.index import files
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.kinds.vocabulary import table_with
from nearwise_server.model.errors import UserError, invalid
from nearwise_server.model.streets import apart
from nearwise_server.store import open_store

MANIFEST = "engine.json"
_FORMAT = 1
_INDEX, _ROWS = "index", "rows"


def save(snapshot: Snapshot, folder: Path) -> None:
    """The folder appears whole. It may take the place of an earlier one, but of nothing else."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and not _holds_only_an_engine(folder):
        raise invalid("path", str(folder), "new, an empty folder, or only a saved engine")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".nearwise-") as room:
            draft = Path(room, "new")
            files.save(snapshot, draft / _INDEX)
            with open_store(str(draft / _ROWS), create=True) as store:
                for name, held in (dict(snapshot.collections) | dict(snapshot.streets)).items():
                    store.import_rows(name, held.rows(), replace=False)
            manifest = {
                "format": _FORMAT,
                "revision": snapshot.revision,
                "collections": [*snapshot.collections, *snapshot.streets],
                "kinds": snapshot.kinds.additions,
            }
            (draft / MANIFEST).write_text(json.dumps(manifest))
            with suppress(FileNotFoundError):
                folder.rename(Path(room, "old"))
            draft.rename(folder)
    except OSError as error:
        raise invalid("path", str(folder), f"writable ({error.strerror or error})") from None


def load(folder: Path) -> Snapshot:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
    except OSError, ValueError:
        raise invalid("path", str(folder), "a folder that Engine.save wrote") from None
    if manifest["format"] > _FORMAT:
        raise UserError(f"{folder} was saved by a newer Nearwise; upgrade this one", field="path")
    try:
        return files.load(folder / _INDEX)
    except files.UnusableIndex as error:
        warn(f"{error}, so it is being built again; save the engine once more to keep that")
    with open_store(str(folder / _ROWS), create=False) as store:
        rows, streets = apart({name: store.read_rows(name) for name in manifest["collections"]})
    kinds = table_with(manifest["kinds"])
    return Snapshot.build(rows, manifest["revision"], kinds=kinds, streets=streets)


def _holds_only_an_engine(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    return MANIFEST in names and all(n in (MANIFEST, _INDEX, _ROWS) or n[0] == "." for n in names)
