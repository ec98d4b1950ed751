"""A real PostgreSQL on loopback, in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks.harness import find_program, free_port

PASSWORD = "hunter2secret"


class Postgres:
    def __init__(self, folder, program):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.bin = Path(program("initdb", *debian)).resolve().parent
        self.port = free_port()
        self._folder = folder
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text(PASSWORD)
        self._run("initdb", "-U", "nearwise", "--pwfile=password", "-A", "md5", "-N", "-E", "UTF8")

    def start(self):
        # Only processes crash here, and without fsync they recover many times sooner.
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database):
        return f"postgresql://nearwise:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        return self.url(self._create("DATABASE"))

    def new_schema(self):
        """As good as a database for a store, and hundreds of files smaller."""
        return f"{self.url('postgres')}?options=-csearch_path%3D{self._create('SCHEMA')}"

    def _create(self, what):
        name = f"store{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE {what} {name}")
        return name

    def _run(self, name, *arguments):
        subprocess.run(
            [self.bin / name, "-D", "data", *arguments],
            cwd=self._folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextmanager
def running_postgres(program=find_program):
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="nearwise-postgres-") as folder:
        server = Postgres(Path(folder), program)
        server.start()
        try:
            yield server
        finally:
            server.stop()
