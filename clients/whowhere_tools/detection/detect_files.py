"""Sends image files to the detector, and prints and draws its answers, for `whowhere detect`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whowhere import limits
from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import Calibration, SensorKind
from whowhere.results.detections import LIKELY, Detections
from whowhere_tools.operations.connect import Endpoint, connect
from whowhere_tools.output.detection_text import detections_json, detections_text
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, show
from whowhere_tools.sources.image_files import image_paths, read_image
from whowhere_tools.sources.image_pairing import Partners
from whowhere_tools.sources.pictures import Pictures
from whowhere_tools.sources.rig_file import SensorConfig, read_rig


@dataclass(frozen=True)
class DetectionOutput:
    """Says how the answers are shown."""

    min_score: float | None
    """Boxes with a lower score are left out. None chooses the default."""
    as_json: bool
    drawings: Path | None
    """The folder in which each answer is saved as an image, if the user wants that."""


def detect_files(
    paths: Mapping[SensorKind, Path],
    rig: Path | None,
    background: Path | None,
    output: DetectionOutput,
    detector: Endpoint | None,
    overrides: Sequence[str] | None,
) -> None:
    """Detect the people in each file at the first of `paths`, with the matching files at the others.

    Each path is a file or a folder. A bad file is reported and skipped, and fails the command at the end.
    """
    if not paths:
        raise InvalidInputError("give a colour picture, --depth or --thermal")
    if background and list(paths) != [SensorKind.COLOR]:
        raise InvalidInputError("--background goes with colour pictures, and with no others")
    (primary_kind, primary_path), *others = paths.items()
    pictures = Pictures(primary_path, "detecting", primary_kind)
    partners = {kind: Partners(primary_path, path) for kind, path in others}
    configs = read_rig(rig).sensor_configs({str(kind): kind for kind in paths})
    background_images = _read_background(background) if background else []
    default_min_score = 0 if background else LIKELY
    min_score = default_min_score if output.min_score is None else output.min_score
    if output.drawings:
        _check_drawings_folder(output.drawings, paths.values())
    has_lens = any(config.intrinsics or config.field_of_view_deg for config in configs.values())
    if SensorKind.DEPTH in paths and not has_lens:
        say("Positions need a lens: give --rig, with at least `depth: {field_of_view_deg: 58}`.")

    with connect(DetectorClient, detector, overrides=overrides, on_a_thread=True) as client:
        for file, image in pictures:
            try:
                images = {primary_kind: image}
                images |= {kind: read_image(each.of(file), kind) for kind, each in partners.items()}
                found = _detect(client, images, configs, background_images)
            except InvalidInputError as error:
                pictures.fail(f"{file}: {error}")
                continue
            found = replace(found, people=tuple(each for each in found.people if each.score >= min_score))
            if output.as_json:
                show(detections_json(file, found))
            else:
                show(detections_text(file, found, has_background=bool(background)))
            if output.drawings:
                name = file.relative_to(primary_path) if primary_path.is_dir() else file.name
                _save_drawing(output.drawings / f"{name}.png", images, found)
    pictures.finish()


def _read_background(path: Path) -> list[Image]:
    files = image_paths(path)
    limits.at_most(limits.BACKGROUND_FRAMES, len(files), "background frames")
    return list(map(read_image, files))


def _check_drawings_folder(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder inside an input folder, where the next run would take the drawings for inputs."""
    if any(folder.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InvalidInputError(f"--draw {folder} lies among the pictures; choose a folder beside them")


def _detect(
    client: DetectorClient,
    images: Mapping[SensorKind, Image],
    configs: Mapping[str, SensorConfig],
    background: Sequence[Image],
) -> Detections:
    """Call the detector on images of one moment, with the calibrations and units from the rig file."""
    converted, calibrations = {}, []
    for kind, image in images.items():
        config = configs[str(kind)]
        intrinsics = config.pinhole(*image.size()) if config.field_of_view_deg else config.intrinsics
        calibrations.append(Calibration(str(kind), kind, config.mount(kind), intrinsics))
        converted[str(kind)] = config.in_units(image, kind)
    return client.detect(**converted, calibrations=calibrations, background=background, high_resolution=False)


def _save_drawing(path: Path, images: Mapping[SensorKind, Image], found: Detections) -> None:
    # Only --draw needs this module, which loads OpenCV.
    from whowhere_tools.output.detection_drawing import draw_detections

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    OutputFile(path, PICTURE).write(marked_picture(draw_detections(images, found), path))
