"""Connects a command to a gallery, through a running identity service or one that is started for it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from whowhere.transport import AnyClient
from whowhere_tools.operations.connect import Endpoint, connect, existing_gallery

if TYPE_CHECKING:
    from whowhere_services.identity.storage.database import Access

_DEFAULT_GALLERY = "gallery.db"


def connect_to_gallery(
    client_type: type[AnyClient],
    gallery: str | None,
    running: Endpoint | None,
    overrides: Sequence[str] | None = None,
    *,
    access: "Access" = "read",
    may_create: bool = False,
    fetches: bool = False,
) -> AbstractContextManager[AnyClient]:
    """Connect to the `running` identity service, or start one that opens the gallery with `access`.

    A gallery file that does not exist is an error, unless `may_create` is set. Set `fetches` if the
    command sends crops, because only then does the service need its network.
    """
    if not running:
        gallery = gallery or _DEFAULT_GALLERY
        overrides = [*(overrides or ()), f"identity.access={access}", "identity.load_on_demand"]
    if not may_create:
        existing_gallery(gallery)
    return connect(
        client_type, running, gallery=gallery, overrides=overrides, fetches=fetches, on_a_thread=True
    )
