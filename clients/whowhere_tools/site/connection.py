"""Connects a command to a site, through a running identity service or one that is started for it."""

from contextlib import AbstractContextManager
from pathlib import Path

from whowhere.site import SiteClient
from whowhere_tools.gallery.connection import gallery_or_default
from whowhere_tools.operations.connect import Endpoint, connect, existing_gallery


def connect_to_site(
    gallery: str | None,
    identity: str | None,
    credentials: Path | None,
    *,
    writes: bool = False,
    may_create: bool = False,
) -> AbstractContextManager[SiteClient]:
    """Connect as these three options say. A missing gallery is an error, unless `may_create` is set."""
    running = Endpoint.given(identity, credentials)
    gallery = gallery_or_default(gallery, running)
    if not may_create:
        existing_gallery(gallery)
    overrides = [] if running or writes else ["identity.access=read"]
    return connect(SiteClient, running, gallery=gallery, overrides=overrides, fetches=False)
