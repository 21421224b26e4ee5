"""Connects a command to a gallery, through a running identity service or one that is started for it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from whowhere.identity import IdentityClient
from whowhere_tools.operations.connect import Endpoint, connect, existing_gallery

if TYPE_CHECKING:
    from whowhere_services.identity.storage.database import Access

_DEFAULT_GALLERY = "gallery.db"


def gallery_or_default(gallery: str | None, running: Endpoint | None) -> str | None:
    """Return the gallery that the user named, or else the default one. A running service needs none."""
    return gallery or (None if running else _DEFAULT_GALLERY)


def connect_to_gallery(
    gallery: str | None,
    running: Endpoint | None,
    overrides: Sequence[str] | None = None,
    *,
    access: "Access" = "read",
    may_create: bool = False,
    fetches: bool = False,
) -> AbstractContextManager[IdentityClient]:
    """Connect to the `running` identity service, or start one that opens the gallery with `access`.

    A gallery file that does not exist is an error, unless `may_create` is set. Set `fetches` if the
    command sends crops, because only then does the service need its network.
    """
    gallery = gallery_or_default(gallery, running)
    if not may_create:
        existing_gallery(gallery)
    if not running:
        overrides = [*(overrides or ()), f"identity.access={access}"]
    return connect(IdentityClient, running, gallery=gallery, overrides=overrides, fetches=fetches)
