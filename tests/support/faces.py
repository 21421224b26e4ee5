"""Makes up face vectors, so that most tests of faces need neither a picture of one nor the face models."""

import numpy as np

from whowhere.identity import Outfit as OutfitMessage
from whowhere_services.identity.recognition.faces.config import FaceConfig
from whowhere_services.identity.recognition.faces.descriptor import FaceDescriptor
from whowhere_services.identity.storage.outfit_rows import fields_of
from whowhere_services.runtime.models.registry import OnnxRuntime

DESCRIPTOR = FaceDescriptor(OnnxRuntime(), FaceConfig())


def face_vector(similarities):
    """Return a unit vector with the given cosine to the enrolled face of each number, and 0 to the others."""
    vector = np.zeros(DESCRIPTOR.dimensions, "f4")
    vector[list(similarities)] = list(similarities.values())
    vector[-1] = np.sqrt(1 - vector @ vector)
    return vector


def face(number):
    (outfit,) = DESCRIPTOR.learn(face_vector({number: 1})[None], [])
    return outfit


def import_face(client, name, number):
    """Give a person a face in a running service, and return their id."""
    client.import_outfits([OutfitMessage(name=name, **fields_of(face(number)))])
    return next(each.person for each in client.people() if each.name == name)
