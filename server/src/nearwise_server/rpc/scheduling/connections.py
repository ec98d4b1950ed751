"""Closes a client's connection, which is the only way to end a stream whose reader has stalled.

gRPC sends a call's status after its messages, and its asyncio server cannot reset a stream.
"""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import unquote

import psutil


def disconnect(peer: str) -> None:
    """`peer` is as gRPC gives it: ipv4:HOST:PORT or ipv6:[HOST]:PORT, percent-encoded."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    wanted = _plain(host.strip("[]")), int(port)
    for found in psutil.Process().net_connections("tcp"):
        if found.raddr and found.raddr.port == wanted[1]:
            # Asked again of a duplicate, since gRPC may have reused the descriptor meanwhile.
            with suppress(OSError), socket.fromfd(found.fd, found.family, found.type) as duplicate:
                far = duplicate.getpeername()
                if (_plain(far[0]), far[1]) == wanted:
                    duplicate.shutdown(socket.SHUT_RDWR)


def _plain(host: str) -> IPv4Address | IPv6Address:
    address = ip_address(host.partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
