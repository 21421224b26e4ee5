"""`whowhere evaluate identity` runs as a command."""

import numpy as np
import PIL.Image
import pytest

from support.helpers import json_lines, refusal, succeed
from support.recognition import saved_network, write_labelled_crops


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_labelled_crops(tmp_path_factory.mktemp("crops"))


def test_it_prints_each_protocol_and_draws_both_pictures(folder, tmp_path):
    methods = "--method", "body-parts", "--method", "minimum-distance"
    text = succeed(
        "evaluate", "identity", folder, "--split", "test", *methods, "--pictures", tmp_path / "new"
    )
    accuracy, tests, later, other = (table.splitlines() for table in text.split("\n\n"))
    assert accuracy[2].split()[:4] == ["minimum-distance", "69.06", "±", "1.64"]
    assert [row.split()[-2:] for row in accuracy[2:]] == [["100.0", "50.0"]] * 2
    assert tests[1].split() == ["method", "minimum-distance", "body-parts"]
    assert later[-1].split() == ["body-parts", "100.0", "0.0"]
    assert other[-1].split()[:2] == ["body-parts", "50.0"]
    for name in ("confusion.png", "open-set.png"):
        assert np.asarray(PIL.Image.open(tmp_path / "new" / name)).std() > 10


def test_a_users_network_is_scored_beside_the_methods(folder, tmp_path):
    options = "--method", "bayes", "--network", saved_network(tmp_path / "own.onnx"), "--repeats", 2, "--json"
    bayes, own = json_lines(succeed("evaluate", "identity", folder, "--split", "test", *options))
    assert (bayes["method"], own["method"]) == ("bayes", "network")
    assert own["later_frames"]["rank1"] == 100


def test_one_person_is_refused(folder, tmp_path):
    (tmp_path / "index.csv").write_text(f"file,person\n{folder}/1.png,a\n{folder}/2.png,a")
    assert "two people or more" in refusal("evaluate", "identity", tmp_path)
