"""Gives each person an identifier, as REP 155, the ROS convention for human-robot interaction, asks."""

import hashlib
import re

from whowhere.results import Person


def identifier(person: Person, stream_id: str) -> str:
    """Return a person's identifier. It becomes part of topic names, so it must be a valid ROS name.

    A name that has to be changed for that gets a hash, so that different names stay different.
    """
    if not person.name:
        return f"{anonymous_prefix(stream_id)}{person.track.number}"
    plain = "_".join(re.findall("[A-Za-z0-9]+", person.name))
    if plain == person.name and plain[0].isalpha() and not plain.startswith(("anonymous_", "person_")):
        return plain
    return "_".join(filter(None, ("person", plain, hashlib.sha256(person.name.encode()).hexdigest()[:8])))


def anonymous_prefix(stream_id: str) -> str:
    """Return what comes before the track's number in the identifier of somebody with no name."""
    return re.sub(r"\W", "", f"anonymous_{stream_id[:8]}_", flags=re.ASCII)
