"""Telling people apart by their appearance. Nothing here stores anything."""

from whowhere_services.identity.recognition.descriptor import Outfit, Vectors
from whowhere_services.identity.recognition.matcher import Matcher
from whowhere_services.identity.recognition.recogniser import DEFAULT_METHOD, Method, Recogniser

__all__ = ["DEFAULT_METHOD", "Matcher", "Method", "Outfit", "Recogniser", "Vectors"]
