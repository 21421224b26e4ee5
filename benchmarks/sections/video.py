"""Compares whowhere with YOLOX-nano, BoT-SORT and OSNet, from a video to tracks, in time and accuracy."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
from matplotlib.figure import Figure

from inputs import OUT, real_data
from peer_programs import OSNET, YOLOX, peer_network, run_peer
from replays import timed_replay
from support.helpers import json_lines, succeed
from support.video_scores import read_box_labels, score_boxes
from tables import Table, duration

VIDEOS = "mall_walk", "tud_stadtmitte"
OURS, PEER, TUNED_PEER = "whowhere", "peer, default thresholds", "peer, tuned thresholds"
_PEER_SETTINGS = {
    PEER: {},
    # BoT-SORT's defaults, 0.6 and 0.7, lose many of a small detector's people. Of seven pairs that were
    # tried, this has the best HOTA on the two videos themselves, which favours the peer.
    TUNED_PEER: {"high_conf_det_threshold": 0.4, "track_activation_threshold": 0.5},
}
_RUNS = 3
# A person is enrolled from this many of their first labelled boxes.
_ENROLLED_CROPS = 10


class Outcome(NamedTuple):
    """Holds one stack's run on one video."""

    video: str
    stack: str
    cpu_s_by_part: Mapping[str, float]
    """This has the CPU seconds for a frame, of each of whowhere's processes or of the peer's stages."""
    hota: float
    idf1: float

    @property
    def cpu_s(self) -> float:
        return sum(self.cpu_s_by_part.values())


def _enrol_half(video: Path, folder: Path) -> Path:
    """Return a gallery with every second person of a video, so that whowhere meets strangers too."""
    labels, capture = read_box_labels(video / "boxes.csv"), cv2.VideoCapture(str(video / "video.mp4"))
    people = sorted({each["track"] for frame in labels.values() for each in frame if not each["ignore"]})
    counts = dict.fromkeys(people[::2], 0)
    for index in range(max(labels) + 1):
        _, bgr = capture.read()
        for label in labels[index]:
            if not label["ignore"] and counts.get(label["track"], _ENROLLED_CROPS) < _ENROLLED_CROPS:
                counts[label["track"]] += 1
                x0, y0, x1, y1 = (max(round(edge), 0) for edge in label["box"])
                (own := folder / "crops" / f"walker {label['track']}").mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(own / f"{index}.png"), bgr[y0:y1, x0:x1])
    succeed("enroll", folder / "crops", "--gallery", folder / "gallery.db")
    return folder / "gallery.db"


def _run_once(stack: str, video: Path, gallery: Path) -> Outcome:
    if stack == OURS:
        replay = timed_replay(video / "video.mp4", gallery)
        frames = [result["people"] for result in json_lines(replay.json_lines)]
        if not any(person["name"] for people in frames for person in people):
            raise RuntimeError(f"whowhere named nobody in {video.name}, so it has not done the whole job")
        cpu_s = replay.cpu_s_by_process
    else:
        networks, settings = map(peer_network, (YOLOX, OSNET)), json.dumps(_PEER_SETTINGS[stack])
        report = run_peer("video_stack.py", video / "video.mp4", *networks, settings)
        frames, cpu_s = report["frames"], report["cpu_s"]
    scores = score_boxes(read_box_labels(video / "boxes.csv"), frames)
    return Outcome(video.name, stack, {part: each / len(frames) for part, each in cpu_s.items()}, **scores)


def compare(name: str, folder: Path, runs_by_stack: Mapping[str, int]) -> list[Outcome]:
    """Run each stack on a video so many times, and return the run of each whose CPU time is the median."""
    video = real_data(f"video/{name}")
    gallery = _enrol_half(video, folder / name)
    runs: dict[str, list[Outcome]] = {stack: [] for stack in runs_by_stack}
    # The stacks take turns, so that a change in the machine's speed affects all of them.
    for turn in range(max(runs_by_stack.values())):
        for stack in (stack for stack, count in runs_by_stack.items() if turn < count):
            runs[stack].append(_run_once(stack, video, gallery))
    return [sorted(own, key=lambda each: each.cpu_s)[len(own) // 2] for own in runs.values()]


def _draw(outcomes: Sequence[Outcome], path: Path) -> None:
    """Draw a bar for each outcome's CPU time, divided into its parts."""
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    axes, colours = figure.subplots(), {}
    blues, greys = (
        iter(("#08306b", "#2171b5", "#6baed6", "#b3d3ea", "#17becf")),
        iter(("#333333", "#707070", "#a6a6a6", "#d4d4d4")),
    )
    for row, outcome in enumerate(outcomes):
        left_ms = 0.0
        for part, seconds in outcome.cpu_s_by_part.items():
            label = None
            if part not in colours:
                colours[part] = next(blues if outcome.stack == OURS else greys)
                label = f"{OURS if outcome.stack == OURS else 'peer'}: {part}"
            axes.barh(row, 1000 * seconds, left=left_ms, color=colours[part], label=label)
            left_ms += 1000 * seconds
        axes.text(left_ms, row, f"  {duration(outcome.cpu_s)}, HOTA {outcome.hota:.1f}", va="center")
    axes.set_yticks(range(len(outcomes)), [f"{each.video}\n{each.stack}" for each in outcomes])
    axes.set(
        title="whowhere beside YOLOX-nano, BoT-SORT and OSNet",
        xlabel="milliseconds of CPU for a frame (less is better)",
        xlim=(0, 1350 * max(each.cpu_s for each in outcomes)),
    )
    axes.invert_yaxis()
    figure.legend(loc="outside right center")
    figure.savefig(path)


def comparison_table(name: str, outcomes: Sequence[Outcome]) -> Table:
    peer_s = {each.video: each.cpu_s for each in outcomes if each.stack == PEER}
    columns = "video", "stack", "CPU for a frame", "share of the peer's", "HOTA", "IDF1", "of that CPU, in ms"
    rows = [
        (
            f"`{each.video}`",
            each.stack,
            duration(each.cpu_s),
            f"{each.cpu_s / peer_s[each.video]:.2f}",
            f"{each.hota:.1f}",
            f"{each.idf1:.1f}",
            ", ".join(f"{part} {1000 * seconds:.1f}" for part, seconds in each.cpu_s_by_part.items()),
        )
        for each in outcomes
    ]
    return Table(name, columns, rows)


def measure(folder: Path) -> Iterator[Table]:
    # The tuned peer is there for its accuracy, which is the same in every run.
    runs = {OURS: _RUNS, PEER: _RUNS, TUNED_PEER: 1}
    outcomes = [each for name in VIDEOS for each in compare(name, folder, runs)]
    yield comparison_table("video", outcomes)
    _draw(outcomes, OUT / "bench.png")
