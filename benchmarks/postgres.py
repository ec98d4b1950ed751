"""A real PostgreSQL on loopback, in a temporary folder, with a standby or a pooler at need."""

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
        self._program = program
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text(PASSWORD)
        self._run("initdb", "-U", "nearwise", "--pwfile=password", "-A", "md5", "-N", "-E", "UTF8")

    def start(self):
        self._start(self.port, "data")

    def stop(self):
        """As in a crash: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database):
        return f"postgresql://nearwise:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        return self.url(self._create("DATABASE", options))

    @contextmanager
    def standby(self):
        """Gives its port. It is a copy of the databases as they are now."""
        port, source = free_port(), f"--dbname={self.url('postgres')}"
        self._run("pg_basebackup", source, "-R", "-N", "--checkpoint=fast", data="standby")
        self._start(port, "standby")
        try:
            yield port
        finally:
            self._run("pg_ctl", "stop", "-w", "-m", "immediate", data="standby")
            shutil.rmtree(self._folder / "standby")

    @contextmanager
    def pooler(self):
        """Gives the port of a PgBouncer that lends each transaction the next of its connections."""
        port = free_port()
        (self._folder / "users").write_text(f'"nearwise" "{PASSWORD}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        command = [self._program("pgbouncer"), "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as process:
            try:
                ready = [self.bin / "pg_isready", "--quiet", "-h", "127.0.0.1", "-p", str(port)]
                while subprocess.run(ready).returncode:
                    if process.poll() is not None:
                        raise RuntimeError("PgBouncer did not start")
                yield port
            finally:
                process.kill()

    def new_schema(self):
        """As good as a database for a store, and hundreds of files smaller."""
        return f"{self.url('postgres')}?options=-csearch_path%3D{self._create('SCHEMA')}"

    def _start(self, port, data):
        # Only processes crash here, and without fsync they recover many times sooner.
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", f"{data}.log", "-o", options, data=data)

    def _create(self, what, options=""):
        name = f"store{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE {what} {name} {options}")
        return name

    def _run(self, name, *arguments, data="data"):
        subprocess.run(
            [self.bin / name, "-D", data, *arguments],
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
