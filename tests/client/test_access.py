import subprocess

import pytest

import nearwise
from nearwise import Client, Tls
from nearwise_server.cli.main import main
from tests.client.support import flats, store_server

READER, WRITER = "r" * 32, "w" * 32


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A server that wants mutual TLS and a token. One self-signed certificate plays every part."""
    folder = tmp_path_factory.mktemp("secured")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        " -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    settings = {"tls_cert": cert, "tls_key": key, "tls_client_ca": cert}
    tokens = f"read:{READER},write:{WRITER}"
    with store_server(folder / "store", {"flats": flats(4)}, tokens=tokens, **settings) as server:
        yield server.address, Tls(ca=cert, cert=cert, key=key, server_name="localhost")


def test_tokens_have_scopes(connect, secured):
    address, tls = secured
    assert connect(address, tls=tls, token=WRITER).delete("flats", ["0"]) > 1
    with pytest.raises(nearwise.PermissionDeniedError):
        connect(address, tls=tls, token=READER).delete("flats", ["1"])
    with pytest.raises(nearwise.UnauthenticatedError):
        connect(address, tls=tls).search("bar")
    # Past authentication, to find that there are no features.
    with pytest.raises(nearwise.NotFoundError):
        connect(address, tls=tls, token=READER).search("bar")


def test_a_refusal_is_not_lost_while_queries_are_being_sent(connect, secured):
    address, tls = secured
    client = connect(address, tls=tls)
    for _ in range(15):
        with pytest.raises(nearwise.UnauthenticatedError):
            list(client.search_many(["bar"] * 300))


def test_both_ends_check_certificates(connect, secured):
    address, tls = secured
    untrusting = Tls(cert=tls.cert, key=tls.key, server_name="localhost")
    for wrong in False, untrusting, Tls(ca=tls.ca, server_name="localhost"):
        with pytest.raises(nearwise.UnavailableError):
            connect(address, tls=wrong, token=READER).collections()


def test_the_command_line_has_the_same_access(secured, tmp_path, capsys):
    address, tls = secured
    (tmp_path / "token").write_text(READER + "\n")
    flags = [f"--tls-{name.replace('_', '-')}={value}" for name, value in vars(tls).items()]
    assert main(["info", "--server", address, "--token-file", str(tmp_path / "token"), *flags]) == 0
    assert "flats" in capsys.readouterr().out


def test_bad_settings_are_refused_before_connecting(secured):
    address, tls = secured
    for options, message in [
        ({"token": "se cret"}, "^token must be a string of printable ASCII with no spaces$"),
        ({"tls": Tls(cert=tls.cert)}, "tls.key is None"),
        ({"tls": Tls(ca=tls.ca + ".missing")}, "a readable file"),
        ({"timeout": -1}, "at least 0"),
    ]:
        with pytest.raises(nearwise.InvalidArgumentError, match=message):
            Client(address, **options)
    with pytest.raises(nearwise.InvalidArgumentError, match="HOST:PORT"):
        Client(f"http://{address}")


def test_a_token_goes_unencrypted_beyond_loopback_only_on_request(city_address):
    # Reaches our own server, but not by a name that is known to be loopback.
    address = f"ipv4:{city_address}"
    with pytest.raises(nearwise.InvalidArgumentError, match="unencrypted"):
        Client(address, token=READER)
    with Client(address, token=READER, tls=False) as client:
        assert client.collections()
