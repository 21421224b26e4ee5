"""Labelled crops are read in order, and the protocols split and score them as documented."""

import zipfile

import numpy as np
import pytest
from scipy.stats import ttest_ind

from support.helpers import json_lines
from support.recognition import write_labelled_crops
from whowhere import InvalidInputError
from whowhere_services.identity.recognition import Recogniser
from whowhere_training.datasets.crops import read_crops
from whowhere_training.evaluation import reid
from whowhere_training.evaluation.reid_protocols import Labels, Trial


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_labelled_crops(tmp_path_factory.mktemp("crops"))


def test_the_deviation_and_the_t_test_are_those_of_the_repeats(folder, capsys):
    crops = list(read_crops(folder, "test"))
    labels = Labels(np.arange(48) // 12, np.arange(48) // 6 % 2)
    paper = Recogniser("esom")
    vectors = paper.describe(crop.pixels for crop in crops)
    nearest, bayes = (
        [Trial(method, paper.descriptor, vectors, labels).random_split_accuracy(seed) for seed in range(4)]
        for method in ("minimum-distance", "bayes")
    )
    reid.evaluate(folder, "test", ["minimum-distance", "bayes"], 4, None, as_json=True)
    first = json_lines(capsys.readouterr().out)[0]["random_split"]
    assert first.pop("p") == {"bayes": pytest.approx(ttest_ind(nearest, bayes).pvalue)}
    assert first == pytest.approx({"mean": np.mean(nearest), "deviation": np.std(nearest, ddof=1)})


def test_no_protocol_asks_about_what_it_enrolled():
    labels = Labels(np.repeat([0, 1, 2], [20, 20, 10]), np.arange(50) // 10 % 2)
    assert np.bincount(labels.people[labels.random_split(0)]).tolist() == [6, 6, 3]
    (early, late), _ = labels.later_frames()
    assert (np.flatnonzero(early) % 20).tolist() == [0, 1, 2] * 3
    assert (np.flatnonzero(late) % 20).tolist() == [*range(3, 10)] * 3
    _, (second, first) = labels.another_camera()
    assert (set(labels.cameras[second]), set(labels.cameras[first])) == ({1}, {0})
    assert set(labels.people[first]) == {0, 1}


def test_crops_come_in_order_of_time_from_an_index_an_archive_or_subfolders(folder, tmp_path):
    indexed = [crop.pixels.tolist() for crop in read_crops(folder, "TEST") if crop.person == "green"]
    (tmp_path / "packed").mkdir()
    (tmp_path / "packed/index.csv").write_bytes((folder / "index.csv").read_bytes())
    (tmp_path / "plain/green").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "packed/crops.zip", "w") as archive:
        for path in folder.glob("*.png"):
            archive.write(path, path.name)
    for place, number in enumerate([*range(6, 0, -1), *range(12, 6, -1)]):
        (tmp_path / f"plain/green/{place}.png").write_bytes((folder / f"{number}.png").read_bytes())
    for name, split in (("packed", "test"), ("plain", None)):
        assert [
            each.pixels.tolist() for each in read_crops(tmp_path / name, split) if each.person == "green"
        ] == indexed
    with pytest.raises(InvalidInputError, match=r"crops\.zip: missing\.png"):
        list(read_crops(tmp_path / "packed", "train"))


@pytest.mark.parametrize(
    ("split", "methods", "cause"),
    [
        ("other", None, "no clear crop in the split 'other'"),
        ("test", ["svm"], "'svm' is none of the methods"),
    ],
)
def test_a_wrong_choice_is_refused(folder, split, methods, cause):
    with pytest.raises(InvalidInputError, match=cause):
        reid.evaluate(folder, split, methods, 2, None, as_json=False)


def test_a_person_with_one_crop_is_enrolled_and_never_asked_about(folder, tmp_path, capsys):
    rows = [
        f"{folder}/{number}.png,{person}" for number, person in zip((1, 2, 13, 14, 25), "aabbc", strict=True)
    ]
    (tmp_path / "index.csv").write_text("\n".join(["file,person", *rows]))
    reid.evaluate(tmp_path, None, ["bayes", "feedforward"], 2, None, as_json=True)
    assert [line["later_frames"]["rank1"] for line in json_lines(capsys.readouterr().out)] == [100, 100]


@pytest.mark.parametrize("frame", ["1,200", "1.000", "soon"])
def test_a_frame_whose_order_is_in_doubt_is_refused(tmp_path, frame):
    (tmp_path / "index.csv").write_text(f"file;person;frame\na.png;a;{frame}")
    with pytest.raises(InvalidInputError, match=f"line 2: frame is '{frame}'"):
        list(read_crops(tmp_path, None))
