"""Defines who may call which RPC. It imports only the standard library, because `--help` lists the rights."""

import hashlib
from dataclasses import dataclass
from enum import Enum


class Right(str, Enum):
    """Names something that a caller may do. `docs/reference/security.md` describes each right."""

    STREAM = "stream"
    CONFIRM = "confirm"
    READ = "read"
    CHANGE = "change"
    EXPORT = "export"
    COMPUTE = "compute"
    SERVICE = "service"


# A caller needs any one of a method's rights. A method that is not listed is refused, even on loopback.
NEEDS: dict[str, set[Right]] = {
    "Gateway/Stream": {Right.STREAM},
    "Gateway/Watch": {Right.READ, Right.SERVICE},
    "Gateway/Confirm": {Right.CONFIRM, Right.CHANGE, Right.SERVICE},
    "Tracker/Track": {Right.COMPUTE, Right.SERVICE},
    "Detector/Detect": {Right.COMPUTE, Right.SERVICE},
    "Detector/DetectStream": {Right.COMPUTE, Right.SERVICE},
    "Identity/Identify": {Right.READ, Right.SERVICE},
    "Identity/Verify": {Right.READ},
    "Identity/Locate": {Right.READ},
    "Identity/WatchEvents": {Right.READ},
    "Identity/ListPeople": {Right.READ},
    "Identity/ListOutfits": {Right.READ},
    "Identity/Record": {Right.SERVICE},
    "Identity/Enroll": {Right.CHANGE, Right.SERVICE},
    "Identity/RenamePerson": {Right.CHANGE},
    "Identity/MergePeople": {Right.CHANGE},
    "Identity/ForgetPerson": {Right.CHANGE},
    "Identity/RemoveOutfit": {Right.CHANGE},
    "Identity/ImportOutfits": {Right.CHANGE},
    "Identity/ExportOutfits": {Right.EXPORT},
    "Identity/ListAudit": {Right.EXPORT},
    "Site/GetLayout": {Right.READ, Right.SERVICE},
    "Site/GetMap": {Right.READ, Right.SERVICE},
    "Site/ListEvents": {Right.READ},
    "Site/ListVisits": {Right.READ},
    "Site/ListRobots": {Right.READ},
    "Site/SetMap": {Right.CHANGE},
    "Site/RemoveMap": {Right.CHANGE},
    "Site/SetAreas": {Right.CHANGE},
}
AUDITED = {method for method, rights in NEEDS.items() if rights & {Right.CHANGE, Right.EXPORT}}
"""Calls of these methods are logged with the caller's name."""


@dataclass(frozen=True)
class Caller:
    """Holds a caller's name and rights, as the service's list of callers gives them."""

    name: str
    rights: frozenset[Right]


# This is the user who started a service that runs on loopback without TLS.
LOCAL = Caller("local", frozenset(Right))


def digest(token: str) -> str:
    """Return the SHA-256 of a token, which services store in its place. Random tokens need no salt."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
