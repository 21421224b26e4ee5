"""Makes the key that opens the page, and lets a tab that is open go on after a restart.

Each run has its own key, so an address in a browser's history is worthless once the command has ended.

    ticket = HMAC(the user's secret, the port)      the same in every run; a tab gets it once it is let in
    key    = HMAC(ticket, the run's random name)    new in every run

The server tells its run's name to a tab whose key is wrong, and a tab with the ticket works out the new key.
The ticket is never sent back. Whoever takes the port between two runs thus learns no key of a real run.
"""

import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_tools.output.files import FileKind, OutputFile

# A key is this many hexadecimal digits. static/link.js has the same length.
_KEY_DIGITS = 32
_SECRET_DIGITS = 64


@dataclass(frozen=True)
class Keys:
    """Holds the ticket of one port, and the name of the present run."""

    ticket: str = field(repr=False)
    run: str = field(default_factory=secrets.token_hex)

    @classmethod
    def for_port(cls, port: int) -> "Keys":
        return cls(_signed(_users_secret(), str(port)))

    @property
    def key(self) -> str:
        return _signed(self.ticket, self.run)[:_KEY_DIGITS]


def _signed(secret: str, text: str) -> str:
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()


def _users_secret() -> str:
    """Return the secret in the user's state folder, and make it if there is none."""
    secret = secrets.token_hex(_SECRET_DIGITS // 2)
    # Without a home that can be written, the page still works, but an open tab does not outlast a restart.
    with suppress(OSError, RuntimeError, InvalidInputError):
        path = Path(
            os.environ.get("XDG_STATE_HOME") or "~/.local/state", "whowhere", "view-secret"
        ).expanduser()
        if path.exists() and len(stored := path.read_bytes()) == _SECRET_DIGITS:
            return stored.decode("latin-1")
        path.parent.mkdir(parents=True, exist_ok=True)
        OutputFile(path, FileKind("the page's secret", lambda _: True)).write(secret.encode())
    return secret
