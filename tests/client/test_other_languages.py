"""The TypeScript example and the manual's grpcurl commands, against a live server."""

import json
import shutil
import subprocess

import pytest

from nearwise import Client
from tests.client.support import ROOT, city, code_blocks, file_server

EXAMPLE = ROOT / "client/examples/typescript"


@pytest.fixture(scope="module")
def address():
    collections = {name: rows for name, rows in city().items() if name in ("hotels", "places")}
    with file_server(collections) as server:
        yield server.address


@pytest.fixture(scope="module")
def hits(address):
    with Client(address) as client:
        return list(client.search("coffee wifi", radius=300, k=5))


def run(*command):
    return subprocess.run(command, cwd=EXAMPLE, capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(
    not (EXAMPLE / "node_modules").is_dir(), reason="needs `npm ci` in client/examples/typescript"
)
def test_typescript_gets_the_same_hits_and_typed_errors(address, hits):
    built = run("npm", "run", "build")
    assert built.returncode == 0, built.stdout + built.stderr
    lines = run("npm", "start", "--silent", "--", address, "coffee wifi").stdout.splitlines()
    found = [(each["id"], each["score"], each["near"]) for each in map(json.loads, lines)]
    assert found == [(hit.id, hit.score, hit.matches[0].name) for hit in hits]
    refused = run("npm", "start", "--silent", "--", address, "")
    assert refused.returncode == 1 and refused.stderr.startswith("INVALID_FIELD: preferences[0]")


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on PATH")
def test_grpcurl_works_through_reflection(address, hits):
    [script] = [block for block in code_blocks("client.md", "sh") if "grpcurl" in block]
    result = run("sh", "-ec", script.replace("127.0.0.1:50051", address))
    assert result.returncode == 0, result.stderr
    for expected in "rpc Search", '"SERVING"', '"places"', *(f'"id": "{hit.id}"' for hit in hits):
        assert expected in result.stdout
