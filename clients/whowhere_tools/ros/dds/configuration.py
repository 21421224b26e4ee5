"""Builds Cyclone's configuration from the environment variables that ROS 2's own nodes follow."""

import os
import re
from html import escape
from pathlib import Path

# A raw image arrives as a burst of a megabyte or so, and one lost fragment loses all of it. So a large socket
# buffer is asked for. The kernel may grant less.
# A person's topics end when they leave, and that must not wait for a subscriber that has died.
_INTERNAL = """
<Internal><SocketReceiveBufferSize max="16MiB"/><WriterLingerDuration>0s</WriterLingerDuration></Internal>
"""
# Without multicast, nodes find each other by trying a row of well-known ports. This takes one of those.
_WELL_KNOWN_PORT = """
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex>
  <MaxAutoParticipantIndex>100</MaxAutoParticipantIndex>
</Discovery>
"""
_NO_MULTICAST = """
<General><AllowMulticast>false</AllowMulticast></General>
<Discovery><Peers><Peer address="127.0.0.1"/></Peers></Discovery>
"""
LOOPBACK = f"""
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <DontRoute>true</DontRoute>
</General>
{_NO_MULTICAST}{_WELL_KNOWN_PORT}"""
"""With this configuration, Cyclone sends to this machine only."""

# This matches the settings for shared memory, under the older name and the newer.
_SHARED_MEMORY = re.compile(r"<(SharedMemory|PubSubMessageExchange)\b[^>]*?(/>|>.*?</\1\s*>)", re.DOTALL)
_DECLARATION_OR_COMMENT = re.compile(r"<\?.*?\?>|<!--.*?-->", re.DOTALL)


def configuration(*, loopback: bool) -> str:
    """Return Cyclone's configuration. Its later parts override the earlier ones, but peers add up."""
    discovery_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    peers = [peer for each in os.environ.get("ROS_STATIC_PEERS", "").split(";") if (peer := each.strip())]
    is_localhost_only = os.environ.get("ROS_LOCALHOST_ONLY") == "1" or discovery_range == "OFF"
    if loopback or is_localhost_only or (discovery_range == "LOCALHOST" and not peers):
        return _INTERNAL + LOOPBACK
    parts = [_INTERNAL]
    if discovery_range != "SYSTEM_DEFAULT":
        parts.append(_WELL_KNOWN_PORT)
        parts += [f'<Discovery><Peers><Peer address="{escape(peer)}"/></Peers></Discovery>' for peer in peers]
    if discovery_range == "LOCALHOST":
        parts.append(_NO_MULTICAST)
    return ",".join([*parts, _users_settings()])


def _users_settings() -> str:
    """Return CYCLONEDDS_URI without its settings for shared memory.

    Cyclone's wheel lacks the library for that, and refuses to start if it is asked for. The robot's nodes
    send over UDP to a peer that has no shared memory.
    """
    # The variable is a list of files and pieces of XML, with commas between them.
    pieces = os.environ.get("CYCLONEDDS_URI", "").split(",")
    text = ",".join(map(_content_if_file, pieces))
    return _SHARED_MEMORY.sub("", _DECLARATION_OR_COMMENT.sub("", text))


def _content_if_file(piece: str) -> str:
    if "<" not in piece and (path := Path(piece.strip().removeprefix("file://"))).is_file():
        return path.read_text("utf-8-sig", errors="replace")
    return piece
