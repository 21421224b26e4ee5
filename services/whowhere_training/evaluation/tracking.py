"""Implements `whowhere evaluate tracks`, which tracks a recording and compares the tracks with labels."""

import gc
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.geometry import Floats
from whowhere.readings import CAMERAS, IMAGE_FRAME
from whowhere.results import Mode, People, Problem, Track
from whowhere.tracker import TrackerClient
from whowhere_services.common.pose2d import Pose2D
from whowhere_tools.gallery.labels import Label, read_labels
from whowhere_tools.operations.connect import connect
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.sources.recording import Choices, Recording, open_recording, without_problems
from whowhere_training.datasets.laser_clips import Clip
from whowhere_training.evaluation.tracking_metrics import Moment, Scores, score

# A label is left out if no result's stamp is this near to its own.
_MAX_STAMP_GAP_S = 0.15


def evaluate(
    path: Path,
    truth: Path | None,
    every_moment: bool,
    topics: Choices,
    rig: Path | None,
    changes: Sequence[str] | None,
    as_json: bool,
) -> None:
    """Print the scores of a .npz recording, or of a bag with its `truth`. `changes` override settings."""
    with closing(ProblemLog()) as problems:
        if path.suffix.lower() == ".npz":
            if truth or rig or any(topics.values()):
                raise InvalidInputError(f"{path} has its own labels, and no topics or rig to choose")
            scores = _score_clip(Clip.load(path), changes, problems)
        elif truth or every_moment:
            labels = read_labels(truth) if truth else []
            results = _replayed(open_recording(path, topics, rig), changes, problems)
            scores = _score_results(results, labels, every_moment)
        else:
            raise InvalidInputError("give --truth, or --every-moment for a recording with nobody in it")
    figures = scores._asdict()
    if as_json:
        print(json.dumps(figures))
        return
    figures |= {f"recall, {band}": recall for band, recall in figures.pop("recall_by_range").items()}
    for name, value in figures.items():
        print(f"{name.replace('_', ' '):28}{'-' if value is None else value}")


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector of reference cycles.

    Scoring makes no cycles, but so many small containers that searching them would nearly double its time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _positions(tracks: Iterable[Track], coasting_too: bool = False) -> dict[int, complex]:
    return {
        track.number: complex(track.motion.x, track.motion.y)
        for track in tracks
        if track.motion and (track.seen or coasting_too)
    }


def _score_clip(clip: Clip, changes: Sequence[str] | None, problems: ProblemLog) -> Scores:
    """Send a clip's scans straight to a tracker, and score its tracks inside the labelled region."""
    scans, moments = list(clip.scans()), []
    unnamed = itertools.count(int(clip.people[:, 1].max(initial=0)) + 1)
    labels, ignored_spots = _rows_by_scan(clip.people), _rows_by_scan(clip.ignore)

    def in_region(positions: dict[int, complex], pose: Pose2D) -> dict[int, complex]:
        local = pose.inverse().apply(np.array(list(positions.values()), complex))
        return dict(itertools.compress(zip(positions, local.tolist(), strict=True), clip.in_region(local)))

    with connect(TrackerClient, None, overrides=changes, on_a_thread=True) as client:
        for index, answer in enumerate(with_progress(client.track(scans), "tracking", len(scans))):
            if isinstance(answer, Problem):
                problems.report(answer)
            if not clip.has_truth(index):
                continue
            # Labels stop while a person is hidden, so a track that coasts then is not false.
            tracks = _positions(() if isinstance(answer, Problem) else answer.tracks, not clip.complete)
            people = {
                int(name) if name >= 0 else next(unnamed): complex(x, y) for name, x, y in labels[index]
            }
            # Labels that a data set's authors made by hand are scored as published, with no spot ignored.
            ignored = [] if clip.label_source == "hand" else [complex(x, y) for x, y in ignored_spots[index]]
            pose = Pose2D.from_transform(scans[index].laser)
            moments.append(
                Moment(
                    in_region(people, Pose2D()),
                    in_region(tracks, pose),
                    ignored,
                    scans[index].stamp_ns / 1e9,
                    None if clip.odom is None else pose,
                )
            )
    if not moments:
        raise InvalidInputError("no scan of the recording is labelled")
    seconds = float(np.ptp(clip.stamps)) * len(moments) / len(scans)
    with _without_garbage_collection():
        return score(moments, seconds, clip.complete, named=bool((clip.people[:, 1] >= 0).all()))


def _replayed(recording: Recording, changes: Sequence[str] | None, problems: ProblemLog) -> list[People]:
    """Replay a recording through the gateway, and return its results."""
    needs = ["tracker", *(["detector"] if set(CAMERAS) & set(recording.kinds) else [])]
    with connect(GatewayClient, None, needs=needs, overrides=changes) as client:
        outcomes = client.stream(
            "evaluation", without_problems(recording.readings(), problems.report), Mode.REPLAY
        )
        results = list(
            with_progress(without_problems(outcomes, problems.report), "replaying", recording.result_count)
        )
    if all(result.frame == IMAGE_FRAME for result in results):
        raise InvalidInputError(
            "the recording gives no tracks in metres: it needs a laser or a calibrated camera"
        )
    return results


def _nearest_stamps(stamps: Floats, wanted: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return the index of the stamp that is nearest to each wanted one, and the gap between the two.

    The stamps need not rise, since a recording's clock can jump. Of equal stamps, the first is chosen.
    """
    rising, indices = np.unique(stamps, return_index=True)
    later = np.searchsorted(rising, wanted).clip(max=len(rising) - 1)
    earlier = (later - 1).clip(min=0)
    nearest = np.where(wanted - rising[earlier] <= rising[later] - wanted, earlier, later)
    return indices[nearest], np.abs(rising[nearest] - wanted)


def _rows_by_scan(table: Floats) -> defaultdict[int, list[list[float]]]:
    """Group the rows of a clip's `people` or `ignore` by their scan, and leave that column out."""
    by_scan = defaultdict(list)
    for scan, *row in table.tolist():
        by_scan[scan].append(row)
    return by_scan


@_without_garbage_collection()
def _score_results(results: Sequence[People], labels: Sequence[Label], every_moment: bool) -> Scores:
    """Score each result against the labels that are nearest to it in time."""
    stamps = np.array([result.stamp_ns for result in results], float)
    numbers = {name: index for index, name in enumerate({label.person for label in labels})}
    nearest: defaultdict[int, list[tuple[float, Label]]] = defaultdict(list)
    indices, gaps_ns = _nearest_stamps(stamps, np.array([label.stamp_ns for label in labels], float))
    for label, index, gap_ns in zip(labels, indices.tolist(), gaps_ns.tolist(), strict=True):
        if gap_ns <= _MAX_STAMP_GAP_S * 1e9:
            nearest[index].append((-gap_ns, label))
    if unmatched := len(labels) - sum(map(len, nearest.values())):
        rows = f"{unmatched} of the {len(labels)} rows of the truth"
        cause = f"{rows} lie over {_MAX_STAMP_GAP_S} s from any result"
        if not nearest:
            raise InvalidInputError(
                f"{cause}; the results run from {results[0].stamp_ns} to {results[-1].stamp_ns} ns"
            )
        say(f"{cause}, and are left out.")

    moments = []
    for index in range(len(results)) if every_moment else sorted(nearest):
        result = results[index]
        robot = complex(result.base.x, result.base.y) if result.base else 0j
        # If a person has several labels here, the nearest in time is sorted last, and so is the one kept.
        people = {numbers[each.person]: complex(each.x, each.y) - robot for _, each in sorted(nearest[index])}
        tracks = _positions(person.track for person in result.people)
        moments.append(
            Moment(
                people,
                {number: position - robot for number, position in tracks.items()},
                stamp_s=(result.stamp_ns - results[0].stamp_ns) / 1e9,
                pose=Pose2D(translation=robot) if result.base else None,
            )
        )
    return score(moments, float(np.ptp(stamps)) / 1e9 * len(moments) / len(results))
