"""The addresses that the server listens on."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple

from nearwise_server.model.errors import UserError, invalid
from nearwise_server.settings import Settings


class Address(NamedTuple):
    # Numeric, so that what is checked is what is bound.
    host: str
    port: int

    @staticmethod
    def parse(text: str, flag: str) -> Address:
        host, _, port = text.rpartition(":")
        if not (host and port.isdecimal() and len(port) <= 5 and int(port) < 1 << 16):
            raise invalid(flag, text, "HOST:PORT, with a port from 0 to 65535")
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise invalid(flag, text, "HOST:PORT, with a host that this machine knows") from None
        # IPv4 sorts first. Clients try every address of a name such as localhost.
        return Address(str(min(found)[4][0]), int(port))

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def check_exposure(address: Address, settings: Settings) -> None:
    if address.is_loopback or settings.allow_unprotected_network:
        return
    missing = []
    if not settings.tls_cert:
        missing.append("TLS (--tls-cert and --tls-key)")
    if not (settings.tokens or settings.token_file or settings.tls_client_ca):
        missing.append("authentication (--token-file or --tls-client-ca)")
    if missing:
        raise UserError(
            f"refusing to listen on {address}, beyond loopback, without"
            f" {' and '.join(missing)}; pass --allow-unprotected-network if that is meant"
        )


@contextmanager
def reserve(address: Address) -> Iterator[socket.socket]:
    """Take a port that nobody has, in a way that lets this server's workers listen on it.

    Workers bind with SO_REUSEPORT, and so would silently join another server's. This bind, made
    without it, is the one that fails. It never listens, so it is given no connections.
    """
    with (
        socket.socket(address.family) as holder,
        socket.socket(address.family, socket.SOCK_DGRAM) as lock,
    ):
        # SO_REUSEADDR gets past the connections that the last server left, but also past a server
        # that is still loading. So the UDP port of the same number, which has none, is the lock.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((address.host, address.port))
            lock.bind(holder.getsockname())
        except OSError as error:
            raise cannot_listen("--listen", address, error) from None
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        yield holder


def cannot_listen(flag: str, address: Address, error: OSError) -> UserError:
    return UserError(f"cannot listen on {address} ({error.strerror}); choose another {flag}")
