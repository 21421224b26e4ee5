"""`whowhere evaluate identity` runs as a command, and training gives arrays like the shipped ones."""

import numpy as np
import PIL.Image
import pytest

from support.helpers import refusal, succeed
from support.recognition import write_labelled_crops
from whowhere_services.identity.models import WEIGHTS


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


def test_one_person_is_refused(folder, tmp_path):
    (tmp_path / "index.csv").write_text(f"file,person\n{folder}/1.png,a\n{folder}/2.png,a")
    assert "two people or more" in refusal("evaluate", "identity", tmp_path)


def test_training_writes_arrays_like_the_shipped_ones(crops, monkeypatch):
    from whowhere_training.reid import fit

    monkeypatch.setattr(fit, "_PEOPLE_PER_STEP", 2)
    people = [[crop.rgb() for crop in own[:24:3]] for own in crops.values()]
    for name, made in zip(("network.npz", "metric.npz"), fit.fit(people, 20, iter), strict=True):
        with np.load(WEIGHTS / name) as shipped:
            assert {key: made[key].shape for key in made} == {key: shipped[key].shape for key in shipped}
            assert all(np.isfinite(made[key]).all() and made[key].any() for key in made if key != "steps")
