"""Tells people apart by their faces, with YuNet to find a face and SFace to describe it."""
