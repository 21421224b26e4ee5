"""Holds what the tests of maps, areas and history share."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from support import hall
from support.gallery import serving_here
from whowhere import Area, Pose, SiteClient, Transform
from whowhere.maps import MapGrid
from whowhere_services.common.map_encoding import encode_map


def rectangle(name, x0, y0, x1, y1, **fields):
    return Area(name, ((x0, y0), (x1, y0), (x1, y1), (x0, y1)), **fields)


def plain_map(name, is_occupied=False):
    """Return a map that covers the hall, and is all free or all occupied."""
    cells = np.full((60, 80), is_occupied)
    return encode_map(name, MapGrid(cells, ~cells, 0.5, (-20.0, -15.0, 0.0)))


def localised_drive(seconds, map_at=lambda seconds: "ground"):
    """Return a drive in the hall. The walker goes along x = 13 in the map, and crosses y = 0 after 2.5 s."""
    return [
        replace(each, map=Transform(x=10), map_name=map_at((each.stamp_ns - hall.START) / 1e9))
        if isinstance(each, Pose)
        else each
        for each in hall.drive(seconds)
    ]


@contextmanager
def site_here(location, **settings):
    """Yield both clients of an identity service that runs in this process."""
    with serving_here(location, **settings) as identity, SiteClient(identity.address) as site:
        yield identity, site
