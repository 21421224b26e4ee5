"""Connects a command to a site, through a running identity service or one that is started for it."""

from contextlib import AbstractContextManager
from pathlib import Path

from whowhere.site import SiteClient
from whowhere_tools.gallery.connection import connect_to_gallery
from whowhere_tools.operations.connect import Endpoint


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
    return connect_to_gallery(
        SiteClient, gallery, running, access="write" if writes else "read", may_create=may_create
    )
