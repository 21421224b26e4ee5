"""Turns the pictures of an Enroll call into views, and leaves out those that should not be learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.images import decoded_rgb
from whowhere.v1 import identity_pb2, sensors_pb2
from whowhere_services.identity.recognition import Recogniser, Vectors
from whowhere_services.identity.recognition.faces.descriptor import FaceDescriptor, NoFaceError

_UNLIKE_CROP = "it is unlike the person's other crops"
_UNLIKE_FACE = "its face is unlike that in the person's other portraits"
# An error lists the reasons of at most this many portraits.
_MAX_REASONS = 20


class EnrolledViews(NamedTuple):
    """Holds what is to be learned. Each array has shape (views, dimensions), and may be empty."""

    clothes: Vectors
    faces: Vectors
    left_out: list[identity_pb2.LeftOut]


def describe_pictures(recogniser: Recogniser, request: identity_pb2.EnrollRequest) -> EnrolledViews:
    """Describe a call's pictures. If it has portraits and none can be used, raise InvalidInputError."""
    faces, left_out = _portrait_views(recogniser.faces, request.portraits)
    faces += _head_views(recogniser.faces, request.heads)
    clothes: Vectors = np.empty((0, 0), np.float32)
    if request.crops:
        clothes = recogniser.describe(decoded_rgb(request.crops, "crop"))
        is_unlike = recogniser.are_unlike_the_others(clothes)
        left_out += [
            identity_pb2.LeftOut(index=index, reason=_UNLIKE_CROP)
            for index in np.flatnonzero(is_unlike).tolist()
        ]
        clothes = clothes[~is_unlike]
    return EnrolledViews(clothes, np.array(faces, np.float32), left_out)


def _portrait_views(
    descriptor: FaceDescriptor, portraits: Sequence[sensors_pb2.Image]
) -> tuple[list[Vectors], list[identity_pb2.LeftOut]]:
    views, reasons = {}, {}
    for index, portrait in enumerate(decoded_rgb(portraits, "portrait")):
        try:
            views[index] = descriptor.describe_portrait(portrait).vector
        except NoFaceError as error:
            reasons[index] = str(error)
    if reasons and not views:
        listed = list(reasons.items())[:_MAX_REASONS]
        raise InvalidInputError("; ".join(f"portrait {index + 1}: {reason}" for index, reason in listed))
    for index, is_unlike in zip(
        list(views), descriptor.are_unlike_the_others(list(views.values())), strict=True
    ):
        if is_unlike:
            del views[index]
            reasons[index] = _UNLIKE_FACE
    return list(views.values()), [
        identity_pb2.LeftOut(index=index, is_portrait=True, reason=reasons[index])
        for index in sorted(reasons)
    ]


def _head_views(descriptor: FaceDescriptor, heads: Sequence[sensors_pb2.Image]) -> list[Vectors]:
    found = map(descriptor.describe_head, decoded_rgb(heads, "head"))
    views = [each.vector for each in found if each and each.weight >= descriptor.config.clear_weight]
    return [
        view
        for view, is_unlike in zip(views, descriptor.are_unlike_the_others(views), strict=True)
        if not is_unlike
    ]
