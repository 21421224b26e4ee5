"""Sends readings through a gateway and writes the results: from a recording, or live."""
