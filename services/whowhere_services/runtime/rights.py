"""Who may call what. It needs nothing but the standard library, since `--help` lists the rights."""

import hashlib
from dataclasses import dataclass
from enum import Enum


class Right(str, Enum):
    STREAM = "stream"
    CONFIRM = "confirm"
    READ = "read"
    CHANGE = "change"
    EXPORT = "export"
    COMPUTE = "compute"
    SERVICE = "service"


# Any one of a method's rights will do. A method that is not here is refused, even on loopback.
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
    "Identity/Record": {Right.SERVICE},
    "Identity/Enroll": {Right.CHANGE, Right.SERVICE},
    "Identity/RenamePerson": {Right.CHANGE},
    "Identity/MergePeople": {Right.CHANGE},
    "Identity/ForgetPerson": {Right.CHANGE},
    "Identity/ImportOutfits": {Right.CHANGE},
    "Identity/ExportOutfits": {Right.EXPORT},
    "Identity/ListAudit": {Right.EXPORT},
}
AUDITED = {method for method, rights in NEEDS.items() if rights & {Right.CHANGE, Right.EXPORT}}


@dataclass(frozen=True)
class Caller:
    name: str
    rights: frozenset[Right]


# The user who started a service that runs on loopback without TLS.
LOCAL = Caller("local", frozenset(Right))


def digest(token: str) -> str:
    """Services hold this in place of the token. Tokens are random, so it needs no salt."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
