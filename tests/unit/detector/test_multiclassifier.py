"""Tests the multiclassifier's transforms, classifiers, hierarchy and model file, without services."""

import json
import math
from itertools import product

import cv2
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from support.helpers import ROOT
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.readings import CAMERAS
from whowhere_services.detector.baselines.multiclassifier.classifiers import CLASSIFIERS, QuadraticClassifier
from whowhere_services.detector.baselines.multiclassifier.framing import Framing
from whowhere_services.detector.baselines.multiclassifier.model import Choice, Multiclassifier, Node
from whowhere_services.detector.baselines.multiclassifier.transforms import TRANSFORMS
from whowhere_training.multiclassifier.classifiers import TrainingSet
from whowhere_training.multiclassifier.hierarchy import HierarchyBuilder, random_folds
from whowhere_training.multiclassifier.samples import Samples
from whowhere_training.multiclassifier.study import ConfusionMatrix, held_out_folds, unseen_answers

COLOR, DEPTH, THERMAL = CAMERAS


def imagemagick(name):
    return np.split(
        cv2.imread(str(ROOT / "tests" / "data" / "imagemagick" / f"{name}.png"), cv2.IMREAD_GRAYSCALE), 4
    )


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_is_within_a_level_of_imagemagick(name):
    for image, wanted in zip(imagemagick("original"), imagemagick(name), strict=True):
        np.testing.assert_allclose(TRANSFORMS[name](image).astype(int), wanted, atol=1, rtol=0)


def test_the_24_transforms_all_differ():
    assert len({np.array(imagemagick(name)).tobytes() for name in TRANSFORMS}) == 24


@pytest.mark.filterwarnings("error")
@given(arrays("u1", (24, 32)))
def test_every_image_gives_the_same_features_and_is_left_unchanged(image):
    before, blank = image.copy(), np.zeros_like(image)
    assert [each(image).shape for each in TRANSFORMS.values()] == [
        each(blank).shape for each in TRANSFORMS.values()
    ]
    assert (image == before).all()


def test_the_papers_thermopile_lands_on_the_cameras_pixels():
    framing = Framing(
        thermal_view=Box(126 / 640, 0, 514 / 640, 370 / 480),
        thermal_element="float32",
        thermal_range=(15, 30),
    )
    heat, rgb = np.full((31, 32), 20, "f4"), np.zeros((480, 640, 3), "u1")
    # One thermopile pixel is as wide as 12 of the camera's pixels.
    heat[10:12, 24:26], rgb[120:140, 420:440] = 30, 255
    grey = framing.grey(THERMAL, heat)
    assert grey.argmax() == framing.grey(COLOR, rgb).argmax()
    assert cv2.boundingRect(grey) == (6, 0, 20, 18)
    with pytest.raises(InvalidInputError, match="learned thermal frames of float32, not uint16"):
        framing.grey(THERMAL, heat.astype("u2"))


def test_depth_is_the_same_grey_in_either_unit_and_with_any_mark_for_no_reading():
    millimetres = np.random.default_rng(0).integers(500, 9000, (96, 128)).astype("u2")
    metres = millimetres.astype("f4") / 1000
    millimetres[:3], metres[:3] = 0, [[np.nan], [np.inf], [-np.inf]]
    np.testing.assert_allclose(
        Framing().grey(DEPTH, metres).astype(int), Framing().grey(DEPTH, millimetres), atol=1
    )


def noisy(count=200, shape=(4, 5), seed=0):
    rng = np.random.default_rng(seed)
    present = rng.random(count) < 0.4
    return (rng.normal(110, 40, (count, *shape)) + 25 * present[:, None, None]).clip(0, 255).astype(
        "u1"
    ), present


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        # The k-d tree is exact too. The default search would start `lscpu` to count the cores.
        ("K-NN", KNeighborsClassifier(1, algorithm="kd_tree")),
        ("NB", GaussianNB()),
        ("SVM", SVC(kernel="linear")),
    ],
)
def test_the_shortcuts_and_the_served_classifiers_answer_as_scikit_learn_does(name, reference):
    images, present = noisy()
    rows, folds, training_set = (
        images.reshape(200, -1),
        random_folds(present, 4),
        TrainingSet(images, present),
    )
    for test, answers in training_set.held_out(name, folds):
        wanted = reference.fit(rows[~test] / 255, present[~test]).predict(rows[test] / 255)
        assert answers.tolist() == training_set.fit(name, ~test)(rows[test]).tolist() == wanted.tolist()


def test_the_tree_keeps_a_real_split_and_prunes_the_noise():
    levels = np.arange(0, 240, 2, dtype="u1")
    truth = levels > 120
    labels = truth ^ np.isin(np.arange(120), [10, 12, 30, 33, 80, 82, 100])
    unpruned = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2).fit(levels[:, None], labels)
    assert (unpruned.predict(levels[:, None]) != truth).any()
    classifier = TrainingSet(levels.reshape(-1, 1, 1), labels).fit("C4.5", np.ones(120, bool))
    assert classifier(levels[:, None]).tolist() == truth.tolist()


def test_the_network_learns_an_arc_that_naive_bayes_cannot_use():
    rng = np.random.default_rng(0)
    images, present = rng.integers(0, 256, (400, 3, 4), "u1"), rng.random(400) < 0.5
    images[:, 2, 1] = np.where(present, images[:, 1, 1], 255 - images[:, 1, 1])
    training_set, folds = TrainingSet(images, present), random_folds(present, 10)
    network = training_set.fit("BN", np.ones(400, bool))
    assert dict(zip(network.children, network.parents, strict=True))[9] == 5
    assert (training_set.validated("BN", folds) == present).mean() > 0.95
    assert (training_set.validated("NB", folds) == present).mean() < 0.65


def test_the_networks_odds_are_those_of_the_training_cases_counted_one_by_one():
    images, present = noisy(count=300, shape=(2, 2))
    train = np.arange(300) % 3 > 0
    network = TrainingSet(images, present).fit("BN", train)
    levels = np.c_[(images.reshape(300, 1, 4) > network.cuts).sum(axis=1), np.zeros(300)]
    assert len(network.children)
    for (index, child), given_level, level in product(enumerate(network.children), range(4), range(4)):
        alike = train & (levels[:, network.parents[index]] == given_level)
        no, yes = (
            ((levels[own, child] == level).sum() + 0.5) / (own.sum() + 2)
            for own in (alike & ~present, alike & present)
        )
        assert network.log_odds[index, given_level, level] == pytest.approx(math.log(yes / no))


@pytest.mark.filterwarnings("error")
@given(arrays("u1", (12, 2, 2)), arrays(bool, 12), st.sampled_from(list(CLASSIFIERS)))
def test_no_fold_is_answered_from_its_own_labels(images, present, name):
    folds = np.arange(12) % 3
    answers = TrainingSet(images, present).validated(name, folds)
    flipped = TrainingSet(images, present ^ (folds == 0)).validated(name, folds)
    assert answers[folds == 0].tolist() == flipped[folds == 0].tolist()


@pytest.fixture(scope="module")
def site():
    """Heat finds people and radiators, depth people and cupboards, and colour is noise."""
    rng = np.random.default_rng(0)
    thing = np.repeat(["person", "radiator", "cupboard", "nothing"], [50, 20, 35, 25])

    def cue(shows):
        images = (rng.normal(60, 5, (130, 2, 2)) + 100 * np.isin(thing, shows)[:, None, None]).astype("u1")
        return {"original": rng.permutation(images), "gamma": images}

    return {
        "color": cue([]),
        "depth": cue(["person", "cupboard"]),
        "thermal": cue(["person", "radiator"]),
    }, thing == "person"


def test_a_second_sensor_corrects_the_first_and_a_node_that_gains_nothing_is_left_out(site):
    builder, cases = HierarchyBuilder(*site, folds=10), np.arange(130)
    root = builder.grow(builder.best(["thermal"], cases), cases, site[0])
    assert [branch.choice[:2] for branch in root.branches()] == [("thermal", "gamma"), ("depth", "gamma")]
    assert root.below[True].cases.tolist() == np.flatnonzero(root.answers).tolist()
    assert root.errors_by_layer(site[1]) == [root.errors, 0]
    assert root.errors > 10
    assert builder.answers(builder.fit(root), cases).tolist() == site[1].tolist()


def test_giving_up_early_finds_the_best_of_the_whole_table():
    present = noisy(80, (1, 1))[1]
    images = {
        "color": {name: noisy(80, (1, 1))[0] // step for name, step in (("a", 90), ("b", 1), ("c", 30))}
    }
    builder = HierarchyBuilder(images, present, 10)
    errors = [
        (cell.answers != present).sum() for name in "abc" for cell in builder.validations("color", name)
    ]
    assert (builder.best(["color"], np.arange(80)).answers != present).sum() == min(errors)
    assert builder.best(["color"], np.arange(80), to_beat=min(errors)) is None


def test_selection_never_sees_the_outer_folds_labels():
    images = {cue: {"original": noisy(60, seed=seed)[0]} for seed, cue in enumerate(["color", "depth"])}
    present, test = noisy(60, seed=5)[1], np.arange(60) >= 35
    answers = unseen_answers(images, present, test)
    assert 0 < answers.sum() < 25
    assert unseen_answers(images, present ^ test, test).tolist() == answers.tolist()


@given(
    st.lists(st.sampled_from("abcdefgh"), min_size=20, max_size=40).filter(lambda names: len(set(names)) > 1)
)
def test_no_recording_is_on_both_sides_of_a_fold(recordings):
    folds = held_out_folds(Samples(Framing(), {}, {}, np.arange(len(recordings)) % 2 > 0, recordings))[
        "by recording"
    ]
    assert len(set(zip(recordings, folds, strict=True))) == len(set(recordings))
    assert len(set(folds)) == min(len(set(recordings)), 5)


def test_the_metrics_are_the_usual_ones():
    matrix = ConfusionMatrix.of(
        np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], bool), np.array([1, 1, 1, 0, 1, 1, 0, 0, 0, 0], bool)
    )
    assert matrix == ConfusionMatrix(tp=3, fp=1, tn=4, fn=2)
    assert matrix.metrics() == {"accuracy": 0.7, "balanced": 0.7, "precision": 0.75, "recall": 0.6}


@pytest.fixture(scope="module")
def models():
    images, present = noisy(40, (24, 32))
    shaved = TrainingSet(np.array([TRANSFORMS["shave"](each) for each in images]), present)
    nodes = {
        name: Node(Choice("color", "shave", name), shaved.fit(name, np.ones(40, bool)), {})
        for name in CLASSIFIERS
    }
    return {name: Multiclassifier(Framing(), (node,)) for name, node in nodes.items()}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_model_answers_alike_from_its_file(models, name, tmp_path):
    (tmp_path / "model").write_bytes(models[name].to_bytes())
    loaded, frames = (
        Multiclassifier.load(tmp_path / "model"),
        [{COLOR: each} for each in noisy(30, (24, 32), 1)[0]],
    )
    assert list(map(loaded.present, frames)) == list(map(models[name].present, frames))
    assert set(map(loaded.present, frames)) == {False, True}


def test_any_cue_may_be_missing():
    def bright(cue, size, below):
        return Node(
            Choice(cue, "original", "SVM"),
            QuadraticClassifier(np.zeros(size), np.ones(size), np.zeros(1)),
            below,
        )

    model = Multiclassifier(
        Framing(), (bright("color", 768, {True: bright("score", 1, {})}), bright("score", 1, {}))
    )
    white = {COLOR: np.full((48, 64, 3), 255, "u1")}
    assert [model.present(white, 0.9), model.present(white, 0.0), model.present(white)] == [True, False, True]
    assert [model.present({}, 0.9), model.present({DEPTH: np.ones((4, 4), "u2")})] == [True, None]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda tensors, about: about.update(version="2"), "format version '2'"),
        (lambda tensors, about: about.pop("format"), "not from"),
        (lambda tensors, about: about.update(model=about["model"].replace("shave", "swirl")), "damaged"),
        (lambda tensors, about: tensors["color.darker"].fill(999), "damaged"),
        (lambda tensors, about: tensors.pop("color.pixel"), "damaged"),
    ],
)
def test_a_bad_model_is_refused_as_it_loads(models, tmp_path, damage, cause):
    data = models["C4.5"].to_bytes()
    about = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    tensors = {name: array.copy() for name, array in safetensors.numpy.load(data).items()}
    damage(tensors, about)
    safetensors.numpy.save_file(tensors, tmp_path / "model", about)
    (tmp_path / "cut").write_bytes(data[:-5])
    for name, wanted in (("model", cause), ("cut", "damaged"), ("missing", "is not a file")):
        with pytest.raises(InvalidInputError, match=wanted):
            Multiclassifier.load(tmp_path / name)
