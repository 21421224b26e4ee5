"""Reads a folder of portraits, and enrols the faces in them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.identity import IdentityClient
from whowhere_services.runtime.models.registry import models_of
from whowhere_tools.gallery.enroll_crops import batches_of, check_files, say_corrections
from whowhere_tools.operations import fetch_models
from whowhere_tools.output.gallery_text import counted
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import image_paths


def read_portrait_folder(source: Path) -> dict[str, list[Path]]:
    """Return each person's portraits. A subfolder gives its name to all in it, and any other file its own."""
    paths_by_name = defaultdict(list)
    for path in image_paths(source):
        subfolders = path.relative_to(source).parts[:-1]
        paths_by_name[subfolders[0] if subfolders else path.stem].append(path)
    check_files(paths_by_name)
    return dict(paths_by_name)


def fetch_face_models() -> None:
    for model in models_of("identity", with_faces=True):
        if model.is_for_faces:
            fetch_models.fetch(model, say)


def enroll_faces(client: IdentityClient, paths_by_name: Mapping[str, Sequence[Path]]) -> None:
    """Enrol everybody who has a usable portrait, and name each file that is refused.

    If anybody has none, InvalidInputError is raised at the end.
    """
    people = with_progress(paths_by_name.items(), "enrolling", len(paths_by_name))
    if missed := [name for name, paths in people if not _enroll_person(client, name, paths)]:
        others = "; everybody else is enrolled" if len(missed) < len(paths_by_name) else ""
        files = ", ".join(str(paths_by_name[name][0]) for name in missed[:3])
        files += ", ..." if missed[3:] else ""
        raise InvalidInputError(f"no face was enrolled for {counted(len(missed), 'name')} ({files}){others}")


def _enroll_person(client: IdentityClient, name: str, paths: Sequence[Path]) -> bool:
    enrolled = None
    for batch in batches_of(paths):
        try:
            enrolled = client.enroll_faces(name, batch.values())
            reasons = enrolled.left_out
            say_corrections(name, enrolled)
        except InvalidInputError as error:
            # The service knows the portraits only by their numbers.
            numbered = re.findall(r"(?:^|; )portrait (\d+): ([^;]*)", str(error))
            if not (reasons := {int(number) - 1: reason for number, reason in numbered}):
                raise
        for place, reason in reasons.items():
            say(f"{paths[list(batch)[place]]} is refused: {reason}")
    if enrolled:
        say(f"{name}: {counted(enrolled.face_views, 'view')} of the face")
    return enrolled is not None
