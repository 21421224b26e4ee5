"""`enroll` and `identify`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from whowhere import limits
from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError, WhowhereError
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere.results import Detections, Identification
from whowhere.results.gallery import Verification
from whowhere_tools.gallery.labels import read_labels
from whowhere_tools.operations.connect import address_of, existing_gallery
from whowhere_tools.output.terminal import ProblemLog, say, show, with_progress
from whowhere_tools.sources.image_files import batches, paths_by_person, read_image
from whowhere_tools.sources.pictures import Pictures

if TYPE_CHECKING:
    from whowhere_services.identity.storage.database import Access
    from whowhere_tools.ros.convert.topics import Choices

Changes = Sequence[str] | None


def _own_gallery(gallery: str | None, identity: str | None) -> str | None:
    return gallery or (None if identity else "gallery.db")


@contextmanager
def connected(
    gallery: str | None,
    identity: str | None,
    changes: Changes = None,
    *,
    access: "Access" = "read",
    may_create: bool = False,
    fetches: bool = False,
) -> Iterator[IdentityClient]:
    """A client of the running service, or of one started on the gallery for the occasion.

    Only a command that has crops to describe `fetches` the model.
    """
    gallery = _own_gallery(gallery, identity)
    if not identity:
        changes = [*(changes or ()), f"identity.access={access}"]
    place = gallery if may_create else existing_gallery(gallery)
    with (
        address_of("identity", identity, place, changes=changes, fetches=fetches) as address,
        IdentityClient(address) as client,
    ):
        yield client


def enroll_all(address: str, crops: Mapping[str, Iterable[Image]]) -> None:
    with IdentityClient(address) as client:
        for name, own in with_progress(crops.items(), "enrolling", len(crops)):
            views = [client.enroll(name, batch.values()) for batch in batches(enumerate(own))]
            say(f"{name}: {views[-1]} views" if views else f"{name}: not enrolled; never seen clearly")


def enroll_folder(folder: Path, gallery: str | None, identity: str | None, changes: Changes) -> None:
    paths = paths_by_person(folder)
    # Everything is checked first, so that a bad file leaves the gallery as it was.
    for name, own in with_progress(paths.items(), "checking", len(paths)):
        limits.checked_name(name, f"the folder name {name!r}")
        for path in own:
            read_image(path)
    crops = {name: (Image.from_file_bytes(path.read_bytes()) for path in own) for name, own in paths.items()}
    with address_of("identity", identity, _own_gallery(gallery, identity), changes=changes) as address:
        enroll_all(address, crops)


@contextmanager
def _detecting(detector: str | None, changes: Changes) -> Iterator[Callable[[Image], Detections] | None]:
    if detector == "none":
        yield None
        return
    with address_of("detector", detector, changes=changes) as address, DetectorClient(address) as client:
        try:
            client.detect(np.zeros((96, 128, 3), np.uint8))
        except WhowhereError as error:
            if detector:
                raise
            say(f"Going on without the detector, so crops are cut by the labels alone: {error}")
        else:
            yield client.detect
            return
    yield None


def enroll_recording(
    path: Path,
    topics: "Choices",
    rig: Path | None,
    labels: Path,
    gallery: str | None,
    identity: str | None,
    detector: str | None,
    changes: Changes,
) -> None:
    # Here, since they take longer to import than the other commands take to start.
    from whowhere_tools.gallery.enrolment import crops_by_person
    from whowhere_tools.sources.recording import open_recording

    recording, rows = open_recording(path, topics, rig), read_labels(labels)
    if SensorKind.COLOR not in recording.kinds:
        raise InvalidInputError(f"{path} has no colour images to enrol from")
    for_detector = [change for change in changes or () if change.startswith("detector.")]
    changes = [change for change in changes or () if change not in for_detector]
    with closing(ProblemLog()) as problems, _detecting(detector, for_detector) as detect:
        readings = with_progress(recording.readings(), "reading", None)
        crops = crops_by_person(readings, rows, problems.report, detect)
    if not any(crops.values()):
        raise InvalidInputError("no label puts a whole person in view; are x and y in the replay's frame?")
    with address_of("identity", identity, _own_gallery(gallery, identity), changes=changes) as address:
        enroll_all(address, crops)


def identify(
    path: Path, claim: str | None, gallery: str | None, identity: str | None, changes: Changes, as_json: bool
) -> None:
    crops = Pictures(path, "identifying")
    with connected(gallery, identity, changes, fetches=True) as client:
        for batch in batches(crops):
            if claim is None:
                lines = map(_as_json if as_json else _as_text, batch, client.identify(batch.values()))
            else:
                lines = map(partial(_verdict, claim, as_json), batch, client.verify(claim, batch.values()))
            for line in lines:
                show(line)
    crops.finish()


def _verdict(claim: str, as_json: bool, file: Path, answer: Verification) -> str:
    if as_json:
        score = round(answer.score, 4)
        return json.dumps({"file": str(file), "claim": claim, "accepted": answer.accepted, "score": score})
    return f"{file}: {'accepted' if answer.accepted else 'rejected'} as {claim} ({answer.score:.2f})"


def _as_json(file: Path, answer: Identification) -> str:
    candidates = [{"name": each.name, "score": round(each.score, 4)} for each in answer.candidates]
    return json.dumps({"file": str(file), "name": answer.name, "candidates": candidates})


def _as_text(file: Path, answer: Identification) -> str:
    nearest = "".join(f" (nearest: {each.name}, {each.score:.2f})" for each in answer.candidates[:1])
    return f"{file}: {answer.name or 'stranger'}{nearest}"
