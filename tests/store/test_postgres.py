"""What only a database across a network can do: go away, freeze, and need a password."""

import logging
import os
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.postgres import PASSWORD
from nearwise_server.model.changes import Replace, Upsert
from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store import open_store
from tests.store.programs import eventually
from tests.store.samples import flats, refused, sql


def succeeds(write):
    try:
        return write()
    except UserError:
        return None


def test_in_an_outage_reads_go_on_and_writes_fail_until_it_ends(postgres, postgres_url, follow):
    follower = follow(postgres_url)
    follower.write(Replace("flats", flats("a")))
    postgres.stop()
    try:
        with refused(Reason.STORE_UNAVAILABLE) as caught:
            follower.write(Upsert("flats", flats("b")))
        eventually(lambda: follower.failures and follower.live.lag > 0.5)
        assert set(follower.rows("flats")) == {"a"}
    finally:
        postgres.start()
    assert eventually(lambda: succeeds(lambda: follower.write(Upsert("flats", flats("c"))))) == 2
    assert set(follower.rows("flats")) == {"a", "c"}
    eventually(lambda: follower.live.lag < 0.5)
    assert PASSWORD not in f"{caught.value} {follower.failures}"


def test_a_frozen_database_fails_a_write(postgres_url, monkeypatch):
    with open_store(postgres_url, create=True) as store:
        with store.reading() as log:
            backend = log._value("SELECT pg_backend_pid()")
        os.kill(backend, signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch, refused(Reason.STORE_UNAVAILABLE, "no answer"):
                patch.setattr("nearwise_server.store.postgres.SILENCE_SECONDS", 0.3)
                store.import_rows("flats", flats("a"), replace=False)
        finally:
            os.kill(backend, signal.SIGCONT)
        assert store.import_rows("flats", flats("a"), replace=False) == 1


def test_the_database_s_report_of_a_full_disk_is_passed_on(postgres_url):
    with open_store(postgres_url, create=True) as store:
        sql(
            postgres_url,
            """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER no_room BEFORE INSERT ON nearwise_log EXECUTE FUNCTION no_room()""",
        )
        with refused(Reason.STORE_FULL):
            store.import_rows("flats", flats("a"), replace=False)
        assert store.head().revision == 0


def test_writes_are_durable_even_if_the_database_defaults_otherwise(postgres_url):
    url = f"{postgres_url}%20-csynchronous_commit%3Doff"
    assert sql(url, "SHOW synchronous_commit") == [("off",)]
    with open_store(url, create=True) as store, store.writing() as log:
        assert log._value("SHOW synchronous_commit") == "on"


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://nearwise:wrong{secret}@{address}/postgres",
        "postgresql://nearwise:{secret}@{address}/absent",
        "postgresql://nearwise@{address}/absent?password={secret}",
        "postgresql://nearwise:{secret}%zz@{address}/postgres",
        "postgresql://nearwise:a@{secret}@{address}/postgres",
        "postgresql://127.0.0.1:{port}/{secret}@{address}/postgres",
        "postgresql://nearwise:{secret}@[{address}/postgres",
        "postgresql+psycopg://nearwise:{secret}@{address}/postgres",
        "host=127.0.0.1 port={port} password={secret}",
    ],
)
def test_passwords_stay_out_of_messages_and_logs(postgres, template, caplog):
    caplog.set_level(logging.DEBUG)
    url = template.format(secret=PASSWORD, address=f"127.0.0.1:{postgres.port}", port=postgres.port)
    with pytest.raises(UserError) as caught:
        open_store(url, create=True)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_pooler_in_transaction_mode_fails_no_write(postgres, follow, tmp_path, monkeypatch):
    monkeypatch.setattr("nearwise_server.store.postgres.cache_folder", lambda: tmp_path)
    direct = postgres.new_database()
    sql(direct, f"ALTER DATABASE {direct.rpartition('/')[2]} SET synchronous_commit = off")
    with postgres.pooler() as port:
        url = direct.replace(f":{postgres.port}/", f":{port}/")
        followers = [follow(url), follow(url)]
        followers[0].write(Replace("flats", flats("")))
        with ThreadPoolExecutor(2) as pool:
            writes = pool.map(
                lambda n: followers[n % 2].write(Upsert("flats", flats([n]))), range(60)
            )
            assert sorted(writes) == list(range(2, 62))
        assert [follower.failures for follower in followers] == [[], []]
        with open_store(url, create=False) as store:
            for _ in range(8):
                with store.writing() as log:
                    assert log._value("SHOW synchronous_commit") == "on"
                    assert log._value("SHOW lock_timeout") == "8s"
                # Nor is anything left for the pooler's other clients.
                assert sql(url, "SHOW lock_timeout") == [("0",)]


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres, postgres_url):
    with postgres.standby() as port:
        url = postgres_url.replace("@", f"@127.0.0.1:{port},")
        assert sql(url, "SELECT pg_is_in_recovery()") == [(True,)]
        with open_store(url, create=True) as store:
            assert store.import_rows("flats", flats("a"), replace=False) == 1


def test_a_database_without_an_encoding_holds_a_store(postgres):
    url = postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    with open_store(url, create=True) as store:
        store.import_rows("flats", flats("é"), replace=False)
    with open_store(url, create=False) as store:
        assert store.read_rows("flats") == flats("é")
