"""Implements `whowhere train multiclassifier`."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from whowhere.detector import DetectorClient
from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, SensorKind
from whowhere_tools.operations.connect import Endpoint, connect
from whowhere_tools.output.file_kinds import MULTICLASSIFIER, MULTICLASSIFIER_REPORT
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.ros.convert.topics import LEAVE_OUT, Choices, chosen
from whowhere_tools.sources.recording import has_bag_name, open_recording
from whowhere_training.datasets.labelled_folders import labels_path
from whowhere_training.multiclassifier.datasets import DetectorScore, checked_cameras
from whowhere_training.multiclassifier.datasets.folder import folder_samples
from whowhere_training.multiclassifier.datasets.recording import laser_tracks, recording_samples
from whowhere_training.multiclassifier.report import HEADINGS, estimate_rows, page
from whowhere_training.multiclassifier.samples import Sample, gather_samples
from whowhere_training.multiclassifier.study import Study, run_study

# By default there is one process for each core, up to this many.
_MAX_JOBS = 8
# Bags are sampled evenly in time, to give up to about this many samples.
_RECORDED_SAMPLES = 1000
# They are sampled at most once in this time.
_MIN_PERIOD_S = 0.2


@dataclass(frozen=True)
class Options:
    """Holds the command's options that say how the sources are read."""

    topics: Choices
    rig: Path | None
    thermal_view: tuple[float, float, float, float] | None
    default_score: bool
    gateway: Endpoint | None
    detector: Endpoint | None
    changes: Sequence[str]


def train(
    sources: Sequence[Path], options: Options, out: Path, report: Path | None, jobs: int | None, as_json: bool
) -> None:
    """Train on one labelled folder or on bags, write the model and its report, and print the estimates."""
    report = report or out.parent / f"{out.stem}.html"
    _check_paths(sources, out, report)
    read = _from_bags if all(map(_is_bag, sources)) else _from_folder
    with _scorer(options) as score, closing(read(sources, options, score)) as each:
        samples = gather_samples(each)
    cues = ", ".join(samples.images)
    say(f"{len(samples.present)} samples of {cues}; {samples.present.sum()} show somebody.")
    found = run_study(samples, jobs or min(joblib.cpu_count(), _MAX_JOBS), _progress)
    OutputFile(out, MULTICLASSIFIER).write(found.model.to_bytes())
    OutputFile(report, MULTICLASSIFIER_REPORT).write(
        page(found, ", ".join(source.resolve().name for source in sources)).encode(errors="replace")
    )
    print(_as_json(found) if as_json else _as_text(found))
    say(f"Wrote {out} and {report}. Serve it with: --set detector.multiclassifier={out}")
    if any(root.holds_images for root in found.model.roots):
        say("Its nearest neighbour holds 32x24 pictures of the samples: keep it as personal data.")


def _is_bag(path: Path) -> bool:
    return has_bag_name(path) or (any(map(has_bag_name, path.glob("*"))) and not labels_path(path))


def _check_paths(sources: Sequence[Path], out: Path, report: Path) -> None:
    """Refuse missing inputs and unusable outputs now, and not after minutes of training."""
    for source in sources:
        if not source.exists():
            raise InvalidInputError(f"{source} does not exist")
    if out.resolve() == report.resolve():
        raise InvalidInputError(f"{out} cannot be both the model and the report")
    for file in (OutputFile(out, MULTICLASSIFIER), OutputFile(report, MULTICLASSIFIER_REPORT)):
        if has_bag_name(file.path) or file.path.suffix.lower() in (".csv", ".zip"):
            raise InvalidInputError(f"{file.path} is named like an input; choose another name")
        file.check()


def _was_typed(service: Endpoint | None) -> bool:
    """Say whether the user surely asked for a service. A credentials file names all, needed or not."""
    return service is not None and not service.credentials


@contextmanager
def _scorer(options: Options) -> Iterator[DetectorScore | None]:
    """Yield a function that gives the default detector's score, or None if that is not used as a cue."""
    if _was_typed(options.detector) and not options.default_score:
        raise InvalidInputError("--detector is used only with --default-score")
    if not options.default_score:
        yield None
        return
    changes = [change for change in options.changes if change.startswith("detector.")]
    with connect(DetectorClient, options.detector, overrides=changes) as client:

        def score(pixels: Mapping[SensorKind, Pixels], calibrations: Iterable[Calibration]) -> float:
            color, depth, thermal = map(pixels.get, CAMERAS)
            return client.detect(color, depth=depth, thermal=thermal, calibrations=calibrations).score

        yield score


def _from_folder(
    sources: Sequence[Path], options: Options, score: DetectorScore | None
) -> Generator[Sample, None, None]:
    if len(sources) > 1 or not sources[0].is_dir():
        raise InvalidInputError("give one labelled folder, or one or more bags")
    topics = {topic for kind in options.topics for topic in chosen(options.topics, kind)} - {LEAVE_OUT}
    if topics or options.rig or _was_typed(options.gateway) or _gateway_changes(options):
        raise InvalidInputError(f"{sources[0]} is not a bag, so it has no topics, rig or tracker to set")
    left_out = [kind for kind, topic in options.topics.items() if topic]
    yield from folder_samples(
        sources[0], left_out, options.thermal_view and Box(*options.thermal_view), score
    )


def _gateway_changes(options: Options) -> list[str]:
    return [
        change for change in options.changes if not (options.default_score and change.startswith("detector."))
    ]


def _from_bags(
    paths: Sequence[Path], options: Options, score: DetectorScore | None
) -> Generator[Sample, None, None]:
    if options.thermal_view:
        raise InvalidInputError("--thermal-view is for a folder: a bag's calibrations give the view")
    bags = {
        path: open_recording(path, options.topics, options.rig)
        for path in {path.resolve(): path for path in paths}.values()
    }
    for path, bag in bags.items():
        if SensorKind.LASER not in bag.kinds:
            raise InvalidInputError(f"{path} has no laser to label its frames")
    common = set.intersection(*(set(bag.kinds) for bag in bags.values()))
    kinds = checked_cameras(common, score is not None, paths[0] if len(bags) == 1 else "what the bags share")
    period_s = max(sum(bag.seconds for bag in bags.values()) / _RECORDED_SAMPLES, _MIN_PERIOD_S)
    with ExitStack() as stack:
        report = stack.enter_context(closing(ProblemLog())).report
        connection = connect(
            GatewayClient, options.gateway, needs=["tracker"], overrides=_gateway_changes(options)
        )
        gateway = stack.enter_context(connection)
        for path, bag in bags.items():
            tracks = laser_tracks(gateway, bag, report)
            yield from recording_samples(str(path), bag, tracks, kinds, period_s, score, report)


def _progress(items: Iterable[Any], doing: str, total: int) -> Iterator[Any]:
    say(f"{doing.capitalize()}: {total} steps.")
    return with_progress(items, doing, total)


def _as_text(found: Study) -> str:
    rows = [HEADINGS, *estimate_rows(found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _as_json(found: Study) -> str:
    return "\n".join(
        json.dumps({"split": split, "method": method} | matrix.metrics() | matrix._asdict())
        for split, matrices in found.estimates.items()
        for method, matrix in matrices.items()
    )
