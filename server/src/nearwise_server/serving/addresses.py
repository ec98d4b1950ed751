"""The addresses that the server listens on."""

from __future__ import annotations

import socket
from ipaddress import ip_address
from typing import NamedTuple

from nearwise_server.model.errors import UserError, invalid
from nearwise_server.rpc.access import Access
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
        except (OSError, UnicodeError):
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
    access = Access(settings)
    if address.is_loopback or settings.allow_unprotected_network:
        return
    missing = []
    if access.credentials is None:
        missing.append("TLS (--tls-cert and --tls-key)")
    if not (access.needs_token or settings.tls_client_ca):
        missing.append("authentication (--token-file or --tls-client-ca)")
    if missing:
        raise UserError(
            f"refusing to listen on {address}, beyond loopback, without"
            f" {' and '.join(missing)}; pass --allow-unprotected-network if that is meant"
        )


def reserve(address: Address) -> socket.socket:
    """Take a port that nobody has, in a way that lets this server's workers listen on it.

    Workers bind with SO_REUSEPORT, and so would silently join another server's. This bind, made
    without it, is the one that fails. It never listens, so it is given no connections.
    """
    holder = socket.socket(address.family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        holder.bind((address.host, address.port))
    except OSError as error:
        holder.close()
        raise cannot_listen("--listen", address, error) from None
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def cannot_listen(flag: str, address: Address, error: OSError) -> UserError:
    return UserError(f"cannot listen on {address} ({error.strerror}); choose another {flag}")
