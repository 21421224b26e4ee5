"""The gateway's clients of the tracker, the detector and the identity service."""
