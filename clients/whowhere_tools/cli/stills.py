"""`enroll`, `identify` and `detect`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from whowhere import limits
from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere_tools import lines
from whowhere_tools.cli.services import address_of, existing_gallery
from whowhere_tools.cli.terminal import ProblemLog, say, with_progress
from whowhere_tools.image_files import batches, image_paths, paths_by_person, read_image
from whowhere_tools.labels import read_labels


def _own_gallery(gallery: Path | None, identity: str | None) -> Path | None:
    return gallery or (None if identity else Path("gallery.db"))


def enroll_all(address: str, crops: Mapping[str, Iterable[Image]]) -> None:
    with IdentityClient(address) as client:
        for name, own in with_progress(crops.items(), "enrolling", len(crops)):
            views = [client.enroll(name, batch.values()) for batch in batches(enumerate(own))]
            say(f"{name}: {views[-1]} views" if views else f"{name}: not enrolled; never seen clearly")


def enroll_folder(folder: Path, gallery: Path | None, identity: str | None) -> None:
    paths = paths_by_person(folder)
    # Everything is checked first, so that a bad file leaves the gallery as it was.
    for name, own in with_progress(paths.items(), "checking", len(paths)):
        limits.checked_name(name, f"the folder name {name!r}")
        for path in own:
            read_image(path)
    crops = {name: (Image.from_file_bytes(path.read_bytes()) for path in own) for name, own in paths.items()}
    with address_of("identity", identity, _own_gallery(gallery, identity)) as address:
        enroll_all(address, crops)


def enroll_recording(
    path: Path,
    topics: Mapping[SensorKind, str | None],
    labels: Path,
    gallery: Path | None,
    identity: str | None,
) -> None:
    # Here, since they take longer to import than the other commands take to start.
    from whowhere_tools.enrolment import crops_by_person
    from whowhere_tools.recordings import open_recording

    recording, rows = open_recording(path, topics), read_labels(labels)
    if SensorKind.COLOR not in recording.kinds:
        raise InvalidInputError(f"{path} has no colour images to enrol from")
    with closing(ProblemLog()) as problems:
        crops = crops_by_person(with_progress(recording.readings(), "reading", None), rows, problems.report)
    if not any(crops.values()):
        raise InvalidInputError("no label puts a whole person in view; are x and y in the replay's frame?")
    with address_of("identity", identity, _own_gallery(gallery, identity)) as address:
        enroll_all(address, crops)


class _Pictures:
    """The pictures at a path. A bad one is reported and skipped, and fails the command at the end."""

    def __init__(self, path: Path, doing: str) -> None:
        self._paths: Sequence[Path] = image_paths(path)
        self._doing, self._failures = doing, 0

    def __iter__(self) -> Iterator[tuple[Path, Image]]:
        for path in with_progress(self._paths, self._doing, len(self._paths)):
            try:
                yield path, read_image(path)
            except InvalidInputError as error:
                self.fail(str(error))

    def fail(self, message: str) -> None:
        self._failures += 1
        say(f"whowhere: {message}")

    def finish(self) -> None:
        if self._failures:
            raise SystemExit(1)


def identify(path: Path, gallery: Path | None, identity: str | None, as_json: bool) -> None:
    crops, line = (
        _Pictures(path, "identifying"),
        lines.identification_json if as_json else lines.identification_text,
    )
    gallery = existing_gallery(_own_gallery(gallery, identity))
    with address_of("identity", identity, gallery) as address, IdentityClient(address) as client:
        for batch in batches(crops):
            for file, answer in zip(batch, client.identify(batch.values()), strict=True):
                print(line(file, answer))
    crops.finish()


def detect(path: Path, background: Path, min_score: float, detector: str | None, as_json: bool) -> None:
    pictures, line = _Pictures(path, "detecting"), lines.detections_json if as_json else lines.detections_text
    empty_paths = image_paths(background)
    limits.at_most(limits.BACKGROUND_FRAMES, len(empty_paths), "background frames")
    empty = list(map(read_image, empty_paths))
    with address_of("detector", detector) as address, DetectorClient(address) as client:
        for file, image in pictures:
            try:
                found = client.detect(image, background=empty)
            except InvalidInputError as error:
                pictures.fail(f"{file}: {error}")
            else:
                strong = tuple(each for each in found.people if each.score >= min_score)
                print(line(file, replace(found, people=strong)))
    pictures.finish()
