"""Tells people apart by their appearance (person re-identification). Nothing here stores anything.

Start at `recogniser.py`. A crop goes to `matcher.py`, where each descriptor describes and scores it.
`stranger_rule.py` decides between a name and a stranger. `faces/matcher.py` adds the evidence of a face.
"""

from whowhere_services.identity.recognition.descriptor import Outfit, Vectors
from whowhere_services.identity.recognition.faces.descriptor import FACE_DESCRIPTOR
from whowhere_services.identity.recognition.faces.matcher import PersonMatcher
from whowhere_services.identity.recognition.recogniser import DEFAULT_METHOD, Method, Recogniser

__all__ = ["DEFAULT_METHOD", "FACE_DESCRIPTOR", "Method", "Outfit", "PersonMatcher", "Recogniser", "Vectors"]
