"""Holds the page's clients of the services, and puts their errors into words for a guard."""

import re

from whowhere.credentials import CredentialsFile
from whowhere.errors import (
    InvalidInputError,
    RefusedError,
    ReplacedError,
    UnauthenticatedError,
    UnavailableError,
    WhowhereError,
    failure_in_words,
)
from whowhere.gateway import GatewayClient
from whowhere.identity import IdentityClient
from whowhere.site import SiteClient

# A page asks the site again every second or two, so it need not wait long for an answer.
_SITE_TIMEOUT_S = 5.0


class Services:
    """Holds a blocking client for each service. They may be used from several threads."""

    def __init__(self, gateway: str, identity: str | None, credentials: CredentialsFile) -> None:
        self.credentials = credentials
        self.gateway = GatewayClient(gateway, credentials=credentials)
        self._identity_clients = identity and (
            IdentityClient(identity, credentials=credentials),
            SiteClient(identity, credentials=credentials, timeout_s=_SITE_TIMEOUT_S),
        )

    @property
    def has_identity(self) -> bool:
        return bool(self._identity_clients)

    @property
    def identity(self) -> IdentityClient:
        return self._of_identity()[0]

    @property
    def site(self) -> SiteClient:
        return self._of_identity()[1]

    def close(self) -> None:
        # The server's background tasks stop a moment later, and a call on a closed client would fail them.
        identity_clients, self._identity_clients = self._identity_clients, None
        for client in (self.gateway, *(identity_clients or ())):
            client.close()

    def _of_identity(self) -> tuple[IdentityClient, SiteClient]:
        if not self._identity_clients:
            raise UnavailableError(
                "there is no gallery, map or history: start the page with --identity HOST:PORT"
            )
        return self._identity_clients


def plain_words(error: WhowhereError) -> str:
    """Return an error as a sentence that has none of gRPC's terms."""
    text = str(error)
    if isinstance(error, UnauthenticatedError):
        return "The services do not accept the page's credentials. Start it again with valid ones."
    if isinstance(error, RefusedError) and (rights := text.partition("it needs the right ")[2]):
        return f"These credentials may not do this. It needs the right {rights}."
    if error.call and not isinstance(error, InvalidInputError | RefusedError | ReplacedError):
        text = failure_in_words(error.call.service, error.call.details)
    # Only an article is given a capital, since the first word may be somebody's name.
    sentence = re.sub(r"^(the|there|that|an?|no|nobody) ", lambda word: word[0].capitalize(), text)
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."
