"""Tells whether a caller on loopback is the user who started this service.

The kernel knows who opened each TCP socket, so the check needs no secret and no change to any client.
PostgreSQL's `ident` authentication rests on the same fact.
"""

import os
import socket
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import unquote

from whowhere_services.runtime.settings import split_address

Endpoint = tuple[str, int]
"""This is an IP address and a port."""

# These values and layouts are from the kernel's linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
# The manual page sock_diag(7) describes them.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_ESTABLISHED = 1
_NO_COOKIE = b"\xff" * 8
# This is `struct nlmsghdr`.
_HEADER = struct.Struct("=IHHII")
# This is `struct inet_diag_req_v2`.
_REQUEST = struct.Struct("=BBxxI2s2s16s16sI8s")
# This is `struct inet_diag_msg`. Only the state, the owner's user id and the socket's inode are read.
_ANSWER = struct.Struct("=xBxx48x12xII")


def _is_own_by_kernel(caller: Endpoint, service: Endpoint) -> bool:
    """Ask Linux whether this user owns the caller's end of a connection. It takes some microseconds."""
    family = socket.AF_INET6 if ":" in caller[0] else socket.AF_INET
    ports = (port.to_bytes(2, "big") for _, port in (caller, service))
    hosts = (socket.inet_pton(family, host) for host, _ in (caller, service))
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _TCP_ESTABLISHED, *ports, *hosts, 0, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        answer = kernel.recv(4096)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return False
    state, user, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A socket that was closed has no inode, and the kernel then reports user 0, whoever it belonged to.
    return bool(state == _TCP_ESTABLISHED and inode and user == os.geteuid())


def _is_own_by_processes(caller: Endpoint, service: Endpoint) -> bool:
    """Search this user's processes for the caller's end. It is far slower, and works on any system."""
    import psutil

    def plain(end: tuple[str, int] | tuple[()]) -> Endpoint | None:
        return (end[0].removeprefix("::ffff:"), end[1]) if end else None

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().effective == os.geteuid() and any(
                (plain(each.laddr), plain(each.raddr)) == (caller, service)
                for each in process.net_connections("tcp")
            ):
                return True
    return False


def _fastest_lookup() -> Callable[[Endpoint, Endpoint], bool]:
    """Return the kernel's lookup if it works on a connection to ourselves, and else the slow search.

    Some kernels for embedded boards are built without sock_diag, and macOS has no netlink.
    """
    with (
        suppress(OSError, AttributeError),
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        if _is_own_by_kernel(client.getsockname(), server.getsockname()):
            return _is_own_by_kernel
    return _is_own_by_processes


class OwnerCheck:
    """Recognises this user's connections to one service. Until `listening_on` is called, it accepts none."""

    def __init__(self) -> None:
        self._is_own = _fastest_lookup()
        self._endpoints: Collection[Endpoint] = ()

    def listening_on(self, address: str) -> None:
        """Note the HOST:PORT on which the service listens."""
        host, port = split_address(address)
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        # gRPC takes "localhost" for both of these, whatever the system's hosts file says.
        hosts = (
            {"127.0.0.1", "::1"} if host.lower() == "localhost" else {str(place[0]) for *_, place in found}
        )
        self._endpoints = {(each, port) for each in hosts}

    def is_owner(self, peer: str) -> bool:
        """Say whether this user owns the caller's socket. `peer` looks like "ipv4:127.0.0.1:50000"."""
        host, port = split_address(unquote(peer).partition(":")[2])
        caller = host.strip("[]"), port
        same_family = (each for each in self._endpoints if (":" in each[0]) == (":" in caller[0]))
        return any(self._is_own(caller, service) for service in same_family)
