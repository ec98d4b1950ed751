from pathlib import Path
from queue import SimpleQueue

import pytest

from nearwise_server.cli import console


def test_import_replaces_only_when_told_and_export_gives_it_back(nearwise, monkeypatch):
    importing = ("import", "objects", "hotels", "hotels.csv")
    assert "--store" in nearwise(*importing).err
    monkeypatch.setenv("NEARWISE_STORE", "data")
    assert "at revision 1" in nearwise(*importing).err
    refused = nearwise(*importing)
    assert refused.status == 1 and "--replace" in refused.err
    assert "at revision 2" in nearwise(*importing, "--replace").err
    assert nearwise("export", "hotels", "copy.parquet").status == 0
    original, copy = (
        nearwise("query", "bar", "--objects", file, "--features", "places.csv", "--format", "jsonl")
        for file in ("hotels.csv", "copy.parquet")
    )
    assert original.records == copy.records != []


def test_failures_leave_no_store_behind(nearwise):
    Path("bad.csv").write_text("id,lat,lon\n1,91,200\n")
    assert nearwise("import", "objects", "a", "bad.csv", "--store", "data").status == 1
    assert nearwise("export", "a", "a.csv", "--store", "data").status == 1
    assert not Path("data").exists()


def test_info_lists_collections_and_words(nearwise):
    text = nearwise("info", "--words").out
    assert "flats: 6,000 objects" in text and "(number)" in text and "restaurant" in text
    places = nearwise("info", "--words", "3", "--format", "jsonl").records[2]
    assert (places["name"], places["kind"], len(places["words"])) == ("places", "features", 3)


def test_users_text_cannot_drive_the_terminal(nearwise):
    Path("odd.csv").write_text("id,lat,lon,name,\x1b[2Jnote\n\x1b[1m,60,24,bar\x07,\x9b1m\n")
    files = ("--objects", "odd.csv", "--features", "odd.csv")
    for words in ("info", "--words"), ("query", "bar \x1b[2J"):
        status, out, err = nearwise(*words, *files)
        assert status == 0 and "\\x1b" in out
        assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ((), {}, "give --objects FILE and --features FILE, or --store"),
        (("--store", "data", "--objects", "hotels.csv"), {}, "either --store or files"),
        (("--store", "data"), {"NEARWISE_WORKERS": "two"}, "NEARWISE_WORKERS is 'two'"),
        (("--store", "data", "--workers", "0"), {"NEARWISE_WORKERS": "2"}, "--workers is 0"),
        (("--store", "data"), {"NEARWISE_LOG_QUERIES": "maybe"}, "true or false"),
    ],
)
def test_serve_checks_flags_and_variables(nearwise, monkeypatch, words, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    status, _, err = nearwise("serve", "--listen", "127.0.0.1:0", "--metrics", "off", *words)
    assert status and message in err


def test_a_long_step_is_shown(monkeypatch):
    said = SimpleQueue()
    monkeypatch.setattr(console, "say", said.put)
    with console.progress("quick") as step:
        step("slow")
        assert said.get(timeout=30) == "slow ..."
