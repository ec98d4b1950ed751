"""Kill servers and imports with SIGKILL, and check what the store then holds.

    python -m benchmarks.crashes --kills 120

Every write sets or deletes a whole group of rows, and stamps them with a new generation. So a lost
write shows as an old generation, and a partial one as a mixed group. A kill counts only if it hit
the work that it was aimed at.
"""

import argparse
import fcntl
import itertools
import os
import random
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import NEARWISE, running_server
from nearwise import Client, NearwiseError
from nearwise_server.store import open_store
from nearwise_server.store.sqlite import FILE_NAME
from nearwise_server.store.store import NOTICE_FROM_ROWS

TARGETS = ("write", "merge", "import", "indexing")
WRITERS, GROUPS_EACH, GROUP_ROWS = 3, 8, 100
# Large enough to be put on notice, and indexed under the cache's lock.
IMPORT_ROWS = NOTICE_FROM_ROWS


class Crashes:
    def __init__(self, folder: Path, seed: int):
        self.store = folder / "store"
        self.file = folder / "import.parquet"
        self.rng = random.Random(seed)
        self.generations = itertools.count(1)
        # What each group may be: as acknowledged, or as a write without an answer left it.
        self.possible = {group: {None} for group in range(WRITERS * GROUPS_EACH)}
        self.possible_imports = set()
        self.acknowledged = []
        with open_store(str(self.store), create=True) as store:
            self.index_folder = store.index_folder
        if self.start_import().wait():
            raise RuntimeError("the first import failed")
        self.possible_imports = {max(self.possible_imports)}

    def round(self, target: str | None) -> bool:
        """Start a server, check it, and crash. True if the kill hit its target."""
        with running_server("--store", str(self.store)) as server, Client(server.address) as client:
            if len(client.collections()) == 1:
                client.create_collection("written", "objects")
            self.check(client)
            if target is None:
                return False
            if target in ("import", "indexing"):
                return self.crash_import(server, client, target)
            with ThreadPoolExecutor(WRITERS) as pool:
                writers = [
                    pool.submit(self.write, client, number, self.rng.random())
                    for number in range(WRITERS)
                ]
                try:
                    if target == "merge":
                        hit = self.kill_while_indexing(server.process)
                    else:
                        before = len(self.acknowledged)
                        wait_for(lambda: len(self.acknowledged) > before)
                        time.sleep(self.rng.uniform(0, 0.2))
                        hit = not any(writer.done() for writer in writers)
                finally:
                    server.process.kill()
            for writer in writers:
                writer.result()
            return hit

    def write(self, client: Client, number: int, seed: float) -> None:
        rng = random.Random(seed)
        while True:
            group = number * GROUPS_EACH + rng.randrange(GROUPS_EACH)
            generation = None if rng.random() < 0.2 else next(self.generations)
            self.possible[group].add(generation)
            rows = [
                {"id": id_, "lat": rng.random(), "lon": rng.random(), "generation": generation}
                for id_ in group_ids(group)
            ]
            try:
                if generation:
                    self.acknowledged.append(client.upsert("written", rows))
                else:
                    self.acknowledged.append(client.delete("written", group_ids(group)))
            except NearwiseError:
                return
            self.possible[group] = {generation}

    def start_import(self) -> subprocess.Popen:
        generation = next(self.generations)
        self.possible_imports.add(generation)
        columns = {name: [self.rng.random() for _ in range(IMPORT_ROWS)] for name in ("lat", "lon")}
        columns |= {"id": [*map(str, range(IMPORT_ROWS))], "generation": [generation] * IMPORT_ROWS}
        pq.write_table(pa.table(columns), self.file)
        arguments = ["objects", "imported", self.file, "--store", self.store, "--replace"]
        return subprocess.Popen([NEARWISE, "import", *arguments], stderr=subprocess.DEVNULL)

    def crash_import(self, server, client: Client, target: str) -> bool:
        self.acknowledged.append(client.delete("written", ["absent"]))
        earlier = self.posted_notices()
        importer = self.start_import()
        wait_for(lambda: self.posted_notices() - earlier or importer.poll() is not None)
        if target == "import":
            # The commit begins as soon as the rows are taken off notice.
            if self.rng.random() < 0.8:
                wait_for(lambda: not self.posted_notices() - earlier)
            time.sleep(self.rng.choice([0, self.rng.uniform(0, 0.005)]))
            importer.kill()
            hit = importer.wait() != 0
        else:
            hit = self.kill_while_indexing(server.process)
        if importer.wait() == 0:
            self.possible_imports = {max(self.possible_imports)}
        server.process.kill()
        return hit

    def posted_notices(self) -> set[tuple[str]]:
        with closing(sqlite3.connect(self.store / FILE_NAME)) as connection:
            return set(connection.execute("SELECT notice FROM nearwise_notice_parts"))

    def kill_while_indexing(self, process) -> bool:
        wait_for(self.is_indexing, seconds=10)
        time.sleep(self.rng.uniform(0, 0.02))
        hit = self.is_indexing()
        process.kill()
        return hit

    def is_indexing(self) -> bool:
        """A server holds this lock from the start of a merge or build until it is saved."""
        descriptor = os.open(self.index_folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def check(self, client: Client) -> None:
        """The log and the restarted server's index must agree, and hold a possible state."""
        with open_store(str(self.store), create=False) as store:
            stored = {name: generations(store.read_rows(name)) for name in ("written", "imported")}
        for collection in client.collections():
            rows = stored[collection.name]
            ids = self.rng.sample(list(rows), min(len(rows), len(self.possible) * GROUP_ROWS))
            served = [row["generation"] for row in client.get(collection.name, ids)] if ids else []
            assert served == [rows[id_] for id_ in ids], "the index differs from the log"
            assert collection.size == len(rows), "the index has other rows than the log"
            assert collection.revision >= max(self.acknowledged, default=0), "the revision fell"

        found = {}
        for group in self.possible:
            found[group] = {stored["written"].get(id_) for id_ in group_ids(group)}
            assert len(found[group]) == 1, f"group {group} is half written"
            assert found[group] <= self.possible[group], f"group {group} lost a write"
        imports = set(stored["imported"].values())
        assert len(imports) == 1 and len(stored["imported"]) == IMPORT_ROWS, "half an import"
        assert imports <= self.possible_imports, "an import was lost"
        self.possible, self.possible_imports = found, imports


def group_ids(group: int) -> list[str]:
    return [f"{group}-{row}" for row in range(GROUP_ROWS)]


def generations(rows) -> dict[str, int]:
    values = rows.attribute("generation").to_pylist() if len(rows) else []
    return dict(zip(rows.table["id"].to_pylist(), map(int, values), strict=True))


def wait_for(condition, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.0002)


def run(folder: Path, kills: int, seed: int = 1) -> tuple[Counter, int]:
    """Returns the kills that hit each target, and the number of acknowledged writes."""
    crashes, hits = Crashes(folder, seed), Counter()
    for _ in range(10 * kills):
        target = TARGETS[hits.total() % len(TARGETS)]
        hits[target] += crashes.round(target)
        if hits.total() == kills:
            crashes.round(None)
            return hits, len(crashes.acknowledged)
    raise RuntimeError(f"the kills keep missing their target: {target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        hits, writes = run(Path(folder), options.kills, options.seed)
    print(f"kills: {dict(hits)}; acknowledged writes: {writes}; none lost or half applied")


if __name__ == "__main__":
    main()
