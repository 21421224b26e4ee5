"""Joins the evidence of a person's faces with the belief that their clothes give."""

import math

from whowhere_services.gateway.identification.belief import IdentityBelief
from whowhere_services.gateway.identification.config import FaceConfig
from whowhere_services.gateway.identification.gallery_names import GalleryNames
from whowhere_services.gateway.identification.person_evidence import LogRatioSums


def with_faces(
    clothes: IdentityBelief, faces: LogRatioSums, gallery: GalleryNames, config: FaceConfig
) -> IdentityBelief:
    """Apply Bayes' rule for the faces, after allowing for the two ways in which clothes mislead.

    A stranger may be dressed like an enrolled person, and an enrolled person may wear clothes that the
    gallery lacks. Without these allowances, no face could outweigh a few seconds of crops.
    """
    if not (faces.names and gallery.with_face):
        return clothes
    stranger = clothes.stranger + config.look_alike_probability * (1 - clothes.stranger)
    in_other_clothes = stranger * config.other_clothes_probability / gallery.enrolled
    names = dict(clothes.names)
    for name in filter(gallery.has_face, {**names, **faces.names}):
        names[name] = (names.get(name, 0) + in_other_clothes) * math.exp(faces[name])
    others = clothes.others * (math.exp(faces.others) if gallery.with_face == gallery.enrolled else 1)
    total = stranger + others + sum(names.values())
    shares = {name: weight / total for name, weight in names.items()}
    return IdentityBelief(clothes.config, shares, stranger / total, others / total, clothes.enrolled)
