"""What only a process of its own can show: signals, pipes, imports and the environment."""

import json
import signal

from nearwise import Client


def test_serve_takes_settings_from_the_environment_and_watch_follows_it(
    spawn, nearwise, monkeypatch
):
    variables = {"STORE": "data", "LISTEN": "127.0.0.1:0", "METRICS": "off"}
    for name, value in (variables | {"TOKENS": "write:" + "s" * 32, "TOKEN": "s" * 32}).items():
        monkeypatch.setenv(f"NEARWISE_{name}", value)
    nearwise("import", "objects", "hotels", "hotels.csv")
    nearwise("import", "features", "places", "places.csv")
    server = spawn("serve")
    address = next(json.loads(line)["address"] for line in server.stderr if '"serving"' in line)

    watcher = spawn("watch", "coffee", "-k", "2", "--format", "jsonl", "--server", address)
    best = json.loads(watcher.stdout.readline())["hits"][0]["id"]
    with Client(address, token="s" * 32) as client:
        revision = client.delete("hotels", [best])
    update = json.loads(watcher.stdout.readline())
    assert (update["revision"], update["left"]) == (revision, [best])

    watcher.send_signal(signal.SIGINT)
    assert (watcher.wait(30), watcher.stderr.read()) == (130, "coffee → cafe (kind), 93 places\n")
    server.terminate()
    assert server.wait(30) == 0


def test_a_closed_pipe_ends_the_command_quietly(spawn):
    query = spawn("query", "bar", "--objects", "flats", "-k", "all", "--format", "jsonl")
    assert json.loads(query.stdout.readline())["rank"] == 1
    query.stdout.close()
    assert (query.wait(30), query.stderr.read()) == (141, "bar → bar (kind), 74 places\n")


def test_asking_a_server_imports_no_engine(spawn):
    out, imports = spawn(
        "query", "bar", "--objects", "flats", python=["-Ximporttime"]
    ).communicate()
    assert out and "grpc" in imports
    assert not [name for name in ("numba", "pyarrow", "numpy") if name in imports]
