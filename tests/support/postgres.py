"""Runs a real PostgreSQL server in a temporary folder."""

import itertools
import os
import secrets
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from support.helpers import eventually

# PostgreSQL refuses to run as root. In a user namespace it is nobody, and still reaches root's folders.
_NOT_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []


class Postgres:
    """Controls one server. `url` names an empty database and has the password; `new_database()` adds one."""

    def __init__(self, folder):
        self.password = secrets.token_hex(8)
        self.data, self.log = folder / "data", folder / "log"
        self._numbers, self._process = itertools.count(), None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = self._url("postgres")
        (folder / "password").write_text(self.password)
        options = [
            "--username=whowhere",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        subprocess.run(
            [*_NOT_ROOT, "initdb", *options, f"--pwfile={folder / 'password'}", self.data],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def _url(self, database):
        return f"postgresql://whowhere:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"gallery{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self._url(name)

    def start(self):
        """Start the server, on the same port each time, and return once it answers."""
        settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        # Tests kill processes, never the machine, so the kernel's cache is as good as the disk.
        settings += ["--fsync=off", "--shared_buffers=16MB"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen([*_NOT_ROOT, "postgres", "-D", self.data, *settings], stderr=log)
        eventually(self._answers, 60)

    def _answers(self):
        assert self._process.poll() is None, self.log.read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True

    def stop(self):
        """Stop as in a crash, so that the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        """Suspend the server, so that connections stay open and nothing answers."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        children = server.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in [*children, server]:
                with suppress(psutil.NoSuchProcess):
                    process.resume()


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory(prefix="postgres") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
