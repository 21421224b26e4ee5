"""Provides a TCP relay on loopback, as a network link that a test can slow, cut and break."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress


class Link:
    """Relays connections from `address` to `target`. With no target, it closes each one at once."""

    def __init__(self, target):
        self.target, self.address = target, ""
        self.bytes_per_s = None
        """If set, this limits the bandwidth from the client to the target."""
        self.hold = None
        """The first connection to send these bytes is held back until `released` is set."""
        self.released = threading.Event()
        self.is_up = threading.Event()
        """While this is clear, nothing passes in either direction, but the connections stay open."""
        self.is_up.set()
        self.connections = 0
        self._sockets = set()

    def reset(self):
        """End every connection, as a server that dies does."""
        for end in list(self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def carry(self, client):
        """Relay one client's connection until it ends."""
        self.connections += 1
        if not self.target:
            return
        host, port = self.target.split(":")
        with suppress(OSError), socket.create_connection((host, int(port))) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            answers = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
            answers.start()
            self._pump(client, server, True)
            answers.join()
            self._sockets -= {client, server}

    def _pump(self, source, sink, is_to_target):
        with suppress(OSError):
            while data := source.recv(8192):
                self.is_up.wait()
                if is_to_target and self.hold and self.hold in data:
                    self.hold = None
                    self.released.wait()
                    sink.sendall(data)
                    time.sleep(3)
                    break
                if is_to_target and self.bytes_per_s:
                    time.sleep(len(data) / self.bytes_per_s)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def link_to(target):
    """Run a `Link` to the HOST:PORT `target` within the block."""
    link = Link(target)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            link.carry(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        link.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield link
        finally:
            link.is_up.set()
            link.released.set()
            link.reset()
            server.shutdown()
