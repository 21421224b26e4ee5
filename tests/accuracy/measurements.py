"""This module measures accuracy on real data, through the `whowhere` command with its default settings.

Each measurement takes the folder of real data and an empty working folder. It runs each of its commands
once, and returns its figures by name. `scores.csv` describes the figures.
"""

import csv
import math
import zipfile
from collections import Counter, defaultdict
from functools import partial

import motrics
import numpy as np
from scipy.optimize import linear_sum_assignment

from support.helpers import json_lines, succeed
from support.video_scores import MATCH_IOU, read_box_labels, score_boxes

# On the floor, a track matches a label that is at most this far away.
MATCH_DISTANCE_M = 0.75

# People are enrolled from this many frames at the start of the PETS video, and scored on the later frames.
PETS_ENROLMENT_FRAMES = 300
# A crop is enrolled only if this share of the person is in sight.
PETS_LEAST_VISIBLE = 0.7


def _read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _grouped(rows, column):
    """Return the rows in lists, by the whole number that they have in one column."""
    groups = defaultdict(list)
    for row in rows:
        groups[int(row[column])].append(row)
    return groups


def _percent(part, whole):
    return round(100 * part / whole, 2) if whole else math.nan


def _name_figures(sightings, enrolled):
    """Score pairs of a true name and the person whom whowhere reported there."""
    names_of_enrolled = [(true, person["name"]) for true, person in sightings if true in enrolled]
    names_of_strangers = [person["name"] for true, person in sightings if true not in enrolled]
    reported = Counter(true in enrolled for true, person in sightings if person["identity"] == "stranger")
    right = sum(given == true for true, given in names_of_enrolled)
    wrong = sum(given not in (true, None) for true, given in names_of_enrolled)
    strangers_named = sum(given is not None for given in names_of_strangers)
    return {
        "named": _percent(right, len(names_of_enrolled)),
        "wrongly_named": _percent(wrong, len(names_of_enrolled)),
        "strangers_named": _percent(strangers_named, len(names_of_strangers)),
        "strangers_reported": _percent(reported[False], len(names_of_strangers)),
        "enrolled_reported": _percent(reported[True], len(names_of_enrolled)),
    }


def _position(record):
    return float(record["x"]), float(record["y"])


def _match_positions(labels, people):
    """Return pairs of a label and a reported person, matched one to one by the Hungarian method."""
    distances = np.array(
        [math.dist(_position(label), _position(each)) for label in labels for each in people]
    )
    distances = distances.reshape(len(labels), len(people))
    is_near = distances <= MATCH_DISTANCE_M
    # The high cost of a distant pair makes the method find as many near pairs as it can.
    pairs = zip(*linear_sum_assignment(np.where(is_near, distances, 1e6)), strict=True)
    return [(labels[label], people[person]) for label, person in pairs if is_near[label, person]]


def _enrol(recording, every, gallery):
    """Enrol each `every`-th person of a labelled recording in alphabetical order, and return their names."""
    labels = _read_csv(recording / "truth.csv")
    names = sorted({label["person"] for label in labels})[::every]
    chosen_labels = gallery.with_name("labels.csv")
    with chosen_labels.open("w", newline="") as file:
        writer = csv.DictWriter(file, labels[0])
        writer.writeheader()
        writer.writerows(label for label in labels if label["person"] in names)
    succeed("enroll", recording, "--labels", chosen_labels, "--gallery", gallery)
    return names


def classroom(enrolled_on, replayed, shared, folder, enrol_every=1):
    """Enrol people from one classroom recording, and score the positions and names in the other."""
    recordings, gallery = shared / "recordings", folder / "gallery.db"
    enrolled = _enrol(recordings / enrolled_on, enrol_every, gallery)
    results = json_lines(succeed("replay", recordings / replayed, "--gallery", gallery))
    labels = _read_csv(recordings / replayed / "truth.csv")
    labels_by_stamp = _grouped(labels, "stamp_ns")

    # The labels are incomplete, so a result that has none is left out, as in `whowhere evaluate tracks`.
    labelled_results = [result for result in results if result["stamp_ns"] in labels_by_stamp]
    matches = []
    for result in labelled_results:
        matches += _match_positions(labels_by_stamp[result["stamp_ns"]], result["people"])
    names = [(label["person"], person) for label, person in matches]
    seen = sum(person["seen"] for result in labelled_results for person in result["people"])
    seen_and_matched = sum(person["seen"] for _, person in matches)
    return {
        "results": len(results),
        "found": _percent(len(matches), len(labels)),
        **_name_figures(names, enrolled),
        "unmatched": _percent(seen - seen_and_matched, seen),
    }


def classroom_labels(name, shared, folder):
    """Score the anonymous labels in a classroom recording that is replayed with no gallery."""
    recording = shared / "recordings" / name
    truth = _grouped(_read_csv(recording / "truth.csv"), "stamp_ns")
    results = json_lines(succeed("replay", recording))
    matches = [pair for each in results for pair in _match_positions(truth[each["stamp_ns"]], each["people"])]
    counts = Counter((true["person"], person["label"]) for true, person in matches if person.get("label"))
    people, labels = (sorted({pair[side] for pair in counts}) for side in (0, 1))
    table = np.array([[counts[person, label] for label in labels] for person in people])
    return {
        "own_label": _percent(int(table[linear_sum_assignment(table, maximize=True)].sum()), len(matches)),
        "shared_label": _percent(int(table.sum() - table.max(axis=0).sum()), len(matches)),
    }


def laser(clip, shared, folder):
    """Score the tracks of a labelled laser recording."""
    (figures,) = json_lines(succeed("evaluate", "tracks", shared / "laser" / f"{clip}.npz", "--json"))
    return figures | {"recall_6_to_8_m": figures["recall_by_range"].get("6 to 8 m")}


def detection(name, shared, folder):
    """Score the detector on the test split of a set that has one sensor."""
    (figures,) = json_lines(succeed("evaluate", "detector", shared / "fusion" / name, "--json"))
    return figures


def identification(name, protocol, shared, folder):
    """Score the default method of identification on the single crops of a set's test split."""
    # Without `--method`, the command also scores five baselines. The repeats serve only the random split.
    options = "--split", "test", "--method", "body-parts", "--repeats", 2, "--json"
    (figures,) = json_lines(succeed("evaluate", "identity", shared / "identity" / name, *options))
    return {figure: round(value, 2) for figure, value in figures[protocol].items()}


def video_tracking(name, shared, folder):
    """Score the boxes that are tracked in a video from an uncalibrated camera. Predicted tracks count too."""
    labels = read_box_labels(shared / "video" / name / "boxes.csv")
    results = json_lines(succeed("replay", shared / "video" / name / "video.mp4"))
    return {"results": len(results), **score_boxes(labels, [result["people"] for result in results])}


def _enrol_from_pets(pets, gallery):
    """Enrol the people at the start of the PETS video from their crops, and return their names."""
    crops = gallery.with_name("crops")
    with zipfile.ZipFile(pets / "crops.zip") as archive:
        for row in _read_csv(pets / "index.csv"):
            if int(row["frame"]) <= PETS_ENROLMENT_FRAMES and float(row["visible"]) >= PETS_LEAST_VISIBLE:
                archive.extract(row["file"], crops / row["person"])
    succeed("enroll", crops, "--gallery", gallery)
    return [person.name for person in crops.iterdir()]


def video_naming(shared, folder):
    """Enrol people from the start of the PETS video, and score the boxes and names in the rest of it."""
    pets, gallery = shared / "identity" / "pets", folder / "gallery.db"
    enrolled = _enrol_from_pets(pets, gallery)
    results = json_lines(succeed("replay", pets / "video.avi", "--gallery", gallery))
    labels = [
        label
        for label in _read_csv(pets / "tracks.csv")
        if int(label["frame"]) > PETS_ENROLMENT_FRAMES and label["scored"] == "1"
    ]

    names = []
    for number, image_labels in _grouped(labels, "frame").items():
        people = results[number - 1]["people"]  # PETS numbers its frames from 1.
        boxes = np.array([[float(label[key]) for key in "xywh"] for label in image_labels])
        boxes[:, 2:] += boxes[:, :2]  # The width and height become the second corner.
        matching = motrics.match_boxes(boxes, [person["box"] for person in people], MATCH_IOU)
        names += [(image_labels[label]["person"], people[person]) for label, person in matching.matches]
    return {
        "results": len(results),
        "found": _percent(len(names), len(labels)),
        **_name_figures(names, enrolled),
    }


# The keys are the values of the column `data` in scores.csv.
MEASUREMENTS = {
    "classroom_crowd": partial(classroom, "classroom_queue", "classroom_crowd"),
    "classroom_queue": partial(classroom, "classroom_crowd", "classroom_queue"),
    "classroom_crowd_half_enrolled": partial(classroom, "classroom_queue", "classroom_crowd", enrol_every=2),
    "classroom_crowd_labels": partial(classroom_labels, "classroom_crowd"),
    "classroom_queue_labels": partial(classroom_labels, "classroom_queue"),
    "hokuyo_crossing": partial(laser, "test/hokuyo_crossing"),
    "sick_corridor": partial(laser, "test/sick_corridor"),
    "mcgill_moving": partial(laser, "test/mcgill_moving"),
    "husky_follow": partial(laser, "test/husky_follow"),
    "mcgill_walk_3": partial(laser, "train/mcgill_walk_3"),
    "mcgill_empty_right": partial(laser, "train/mcgill_empty_right"),
    "mall_walk": partial(video_tracking, "mall_walk"),
    "tud_stadtmitte": partial(video_tracking, "tud_stadtmitte"),
    "pets_video": video_naming,
    "photos": partial(detection, "photos"),
    "pennfudan": partial(detection, "pennfudan"),
    "thermopile_boxes": partial(detection, "thermopile_boxes"),
    "pku": partial(identification, "pku", "another_camera"),
    "ward": partial(identification, "ward", "another_camera"),
    "pets_crops": partial(identification, "pets", "later_frames"),
}
