"""Runs PostgreSQL for the benchmark, with the settings that it has when it is installed."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.helpers import eventually
from support.postgres import _NOT_ROOT, Postgres
from tables import SkippedError


class _DurablePostgres(Postgres):
    """Waits for the disk at each commit. The tests' server does not, so its writes would seem too fast."""

    def start(self) -> None:
        address = f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="
        with self.log.open("a") as log:
            self._process = subprocess.Popen([*_NOT_ROOT, "postgres", "-D", self.data, *address], stderr=log)
        eventually(self._answers, 60)


@contextmanager
def postgresql_url() -> Iterator[str]:
    """Yield the URL of an empty database on a new server, or skip the section if there is no PostgreSQL."""
    if not shutil.which("initdb"):
        raise SkippedError("PostgreSQL's programs are not on the PATH")
    with tempfile.TemporaryDirectory(prefix="postgres") as folder:
        server = _DurablePostgres(Path(folder))
        try:
            server.start()
            yield server.url
        finally:
            server.stop()
