import subprocess

import pytest


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """Unit tests stay quick. A test that starts a process belongs in `tests/integration`."""
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a unit test started a process"))
