"""The Chromium on the PATH, kept off the network."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # A test's own sites lie on loopback. No other name is looked up.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on the PATH"
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=program, args=_FLAGS)) as browser,
    ):
        yield browser
