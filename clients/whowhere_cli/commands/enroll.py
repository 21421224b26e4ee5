"""Defines `whowhere enroll`, which adds people to a gallery."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def enroll(
    source: Annotated[
        Path, Argument(help="A folder with a subfolder of crops for each name, or a recording.")
    ],
    labels: Annotated[
        Path | None, Option(metavar="F.csv", help="For a recording: stamp_ns, person, x, y.")
    ] = None,
    faces: Annotated[
        bool,
        Option("--faces", help="The pictures are portraits: a subfolder for each name, or a file NAME.jpg."),
    ] = False,
    gallery: options.Gallery = None,
    identity: options.RunningService = None,
    detector: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="For a recording: a running detector to cut the crops, or none."),
    ] = None,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    overrides: options.SettingOverrides = None,
    credentials: options.Credentials = None,
) -> None:
    """Add people to a gallery, or more views of them.

    Example: whowhere enroll hall.bag --labels who.csv --gallery staff.db
    """
    from whowhere.errors import InvalidInputError
    from whowhere.identity import IdentityClient
    from whowhere_tools.gallery.connection import connect_to_gallery
    from whowhere_tools.gallery.enroll_crops import CropsByPerson, enroll_crops, read_crop_folder
    from whowhere_tools.gallery.enroll_faces import enroll_faces, fetch_face_models, read_portrait_folder
    from whowhere_tools.operations.connect import Endpoint

    running = Endpoint.given(identity, credentials)
    connect = partial(connect_to_gallery, IdentityClient, gallery, running, access="write", may_create=True)
    if faces:
        if labels:
            raise InvalidInputError("--faces takes a folder of portraits, and --labels a recording")
        portraits = read_portrait_folder(source)
        if not running:
            fetch_face_models()
        with connect(overrides) as client:
            enroll_faces(client, portraits)
        return

    crops: CropsByPerson
    if labels:
        # Only a recording needs this module, which is slow to import.
        from whowhere_tools.gallery.labelled_recording import crops_of_recording, optional_detector

        topics = options.topics_by_kind(scan, color, "none", "none", odom)
        for_detector = [each for each in overrides or () if each.startswith("detector.")]
        overrides = [each for each in overrides or () if each not in for_detector]
        detection = optional_detector(Endpoint.given(detector, credentials), for_detector)
        crops = crops_of_recording(
            source, topics, rig, labels, nullcontext() if detector == "none" else detection
        )
    else:
        crops = read_crop_folder(source)
    with connect(overrides, fetches=True) as client:
        enroll_crops(client, crops)
