"""Scores the boxes that were tracked in a video against its labels."""

import csv
from collections import defaultdict

import motrics

# A track matches a label if their boxes have at least this intersection over union.
MATCH_IOU = 0.5


def read_box_labels(path):
    """Return the labels of a `boxes.csv` by the frame's index. Each has a `track`, a `box` and `ignore`."""
    labels = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            box = [float(row[key]) for key in ("x0", "y0", "x1", "y1")]
            label = {"track": int(row["track"]), "box": box, "ignore": row["ignore"] == "1"}
            labels[int(row["frame"])].append(label)
    return labels


def _column(frames, key):
    return [[each[key] for each in frame] for frame in frames]


def score_boxes(labels_by_frame, people_by_frame):
    """Return HOTA and IDF1 in percent. `people_by_frame` has a list for each frame, with `track` and `box`.

    Ignored labels are left out, and so are the people who match them.
    """
    truth, found = [], []
    for index, people in enumerate(people_by_frame):
        labels = labels_by_frame[index]
        matching = motrics.match_boxes(*_column([labels, people], "box"), MATCH_IOU)
        on_ignored = {person for label, person in matching.matches if labels[label]["ignore"]}
        truth.append([label for label in labels if not label["ignore"]])
        found.append([person for number, person in enumerate(people) if number not in on_ignored])
    both = (motrics.Frames(_column(frames, "track"), _column(frames, "box")) for frames in (truth, found))
    scores = motrics.evaluate(*both, iou_threshold=MATCH_IOU)
    return {"hota": round(100 * scores.hota.hota, 2), "idf1": round(100 * scores.identity.idf1, 2)}
