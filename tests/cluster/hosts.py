"""Hosts in network namespaces, and a poor link between two of them."""

import fcntl
import itertools
import os
import random
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque

HERE = "10.77.0.1"
_TUNSETIFF, _TUN_WITHOUT_HEADERS = 0x400454CA, 0x1001


def _ip(commands, inside=()):
    subprocess.run([*inside, "ip", "-batch", "-"], input=commands.replace(";", "\n"), text=True, check=True)


class Host:
    def __init__(self, number):
        self.ip = f"10.77.0.{number}"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.inside = ["nsenter", f"--target={self.pid}", "--net"]
        """Put this before a command, to run it on the host."""
        _ip(f"link add host{number} up master hosts type veth peer name eth0 netns {self.pid}")
        _ip(f"link set lo up; address add {self.ip}/24 dev eth0; link set eth0 up", self.inside)

    def close(self):
        self._holder.communicate()


class Network:
    """A bridge in this process's own namespace, which has no way out."""

    def __init__(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with `make test-cluster`"
        # A bridge with no address of its own changes it as hosts come and go.
        _ip(f"link add hosts address 02:00:00:00:00:01 up type bridge; address add {HERE}/24 dev hosts")
        self._numbers = itertools.count(2)

    def add_host(self):
        return Host(next(self._numbers))


class PoorLink:
    """A second way to a host, at `ip`. It carries packets itself, since not every kernel has netem."""

    ip = "10.78.0.2"

    def __init__(self, host):
        self.delay_s, self.loss = 0.0, 0.0
        """For each packet, in each direction."""
        self._is_open, self._dice = True, random.Random(0)
        self._ends = near, far = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
        for end, name in ((near, b"near"), (far, b"far")):
            fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH22x", name, _TUN_WITHOUT_HEADERS))
        _ip(f"address add 10.78.0.1/24 dev near; link set near up; link set far netns {host.pid}")
        _ip(f"address add {self.ip}/24 dev far; link set far up", host.inside)
        self._thread = threading.Thread(target=self._carry, args=({near: far, far: near},))
        self._thread.start()

    def _carry(self, other_end):
        on_the_way = deque()
        while self._is_open:
            wait_s = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else 0.1
            for end in select.select(self._ends, [], [], wait_s)[0]:
                packet = os.read(end, 2**16)
                if self._dice.random() >= self.loss:
                    on_the_way.append((time.monotonic() + self.delay_s, other_end[end], packet))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                os.write(*on_the_way.popleft()[1:])

    def close(self):
        self._is_open = False
        self._thread.join()
        for end in self._ends:
            os.close(end)
