"""Tests `whowhere train multiclassifier`, and its model in the detector."""

import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

from support.bags import writing
from support.helpers import json_lines, refusal, run, succeed
from whowhere.errors import InvalidInputError
from whowhere.readings import CAMERAS, SensorKind
from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation
from whowhere_tools.sources.recording import open_recording
from whowhere_training.multiclassifier.datasets.folder import folder_samples
from whowhere_training.multiclassifier.datasets.recording import laser_tracks, recording_samples
from whowhere_training.multiclassifier.samples import gather_samples
from whowhere_training.multiclassifier.train import Options, train

THINGS = ["person", "radiator", "person", "nothing"] * 6


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Colour shows noise, depth shows people, and heat shows people and radiators."""
    folder, rng = tmp_path_factory.mktemp("site") / "<b>shop", np.random.default_rng(0)
    for number, thing in enumerate(THINGS):
        depth, heat = rng.normal(4000, 20, (48, 64)), rng.normal(19, 0.3, (31, 32))
        depth[10:, 20:40] -= 2000 * (thing == "person")
        heat[8:, 10:20] += 6 * (thing != "nothing")
        rgb = rng.integers(0, 256, (96, 128, 3), "u1")
        for name, pixels in (
            ("rgb/{}.jpg", rgb),
            ("depth/{}.png", depth.astype("u2")),
            ("thermal/{}.tif", heat.astype("f4")),
        ):
            path = folder / name.format(f"{number:02}")
            path.parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(pixels).save(path)
    rows = [f"{number:02},{thing == 'person':d},day {number // 12}\n" for number, thing in enumerate(THINGS)]
    (folder / "labels.csv").write_text("frame,present,recording\n" + "".join(rows))
    return folder


@pytest.fixture(scope="module")
def trained(site):
    model = site.parent / "shop.safetensors"
    options = "--thermal-view", 25, 0, 103, 74, "--default-score", "--jobs", 2, "--json"
    return model, json_lines(succeed("train", "multiclassifier", site, "--out", model, *options))


def test_training_reports_both_splits_beside_hog(trained):
    accuracy = {(line["split"], line["method"]): line["accuracy"] for line in trained[1]}
    methods = "multiclassifier", "HOG, color", "HOG, depth", "HOG, thermal"
    assert list(accuracy) == [
        (split, method) for split in ("random folds", "by recording") for method in methods
    ]
    assert accuracy["by recording", "multiclassifier"] == accuracy["by recording", "HOG, depth"] == 1
    assert accuracy["by recording", "HOG, color"] < 0.8


def test_the_report_has_the_papers_tables_and_the_tree(trained):
    page = trained[0].with_suffix(".html").read_text()
    # These are the paper's 360, and the five classifiers on the default detector's score.
    assert "The 365 ten-fold validations" in page
    assert page.count("23 wave") == 3
    assert "<b>shop" not in page
    best = Multiclassifier.load(trained[0]).roots[0].choice
    tree = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    assert {best.cue, f"{best.transform}, {best.classifier}", "12 cases"} <= set(tree.itertext())


def test_the_model_has_each_cue_as_a_root_and_the_thermal_view(trained):
    model = Multiclassifier.load(trained[0])
    assert {root.choice.cue for root in model.roots} == {"color", "depth", "thermal", "score"}
    assert model.framing.thermal_view == pytest.approx((25 / 128, 0, 103 / 128, 74 / 96))


def test_the_detector_answers_presence_from_the_model(site, trained):
    others = "--depth", site / "depth", "--thermal", site / "thermal"
    found = succeed(
        "detect", site / "rgb", *others, "--set", f"detector.multiclassifier={trained[0]}", "--json"
    )
    assert [line["present"] for line in json_lines(found)] == [thing == "person" for thing in THINGS]


def test_the_detector_does_not_start_on_a_bad_model(site):
    line = refusal("detect", site / "rgb", "--set", f"detector.multiclassifier={site / 'labels.csv'}")
    assert "labels.csv is damaged, or not from" in line


@pytest.fixture
def copy(site, tmp_path):
    return shutil.copytree(site, tmp_path / "site")


def relabel(*changes):
    def edit(folder):
        text = (folder / "labels.csv").read_text()
        for old, new in changes:
            text = text.replace(old, new)
        (folder / "labels.csv").write_text(text)

    return edit


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (relabel((",0,", ",1,")), "only one class: all 24 samples show somebody"),
        (relabel((",0,day 1", ",,day 1")), "too few samples: 12 show somebody and 6 nobody"),
        (relabel(("03,0", "03,maybe")), "line 5: present is 'maybe'"),
        (relabel(("03,0", "03,2")), "line 5: present is '2', not 1, 0 or empty"),
        (relabel(("03,0", "02,0")), "line 5 labels '02' again"),
        (relabel(("03,0,day 0", "03,0,")), "have no recording, such as '03'"),
        (relabel(("03,0,day 0\n", "")), "in rgb/ have no row in .*, such as '03'"),
        (lambda folder: (folder / "depth/07.png").unlink(), "no picture in depth/, such as '07'"),
        (lambda folder: shutil.copy(folder / "rgb/01.jpg", folder / "rgb/01.png"), "have one stem"),
        (lambda folder: shutil.copy(folder / "rgb/01.jpg", folder / "depth/01.png"), "01.png: a depth frame"),
        (lambda folder: shutil.copy(folder / "depth/01.png", folder / "thermal/01.tif"), "01 is uint16"),
        (lambda folder: (folder / "rgb/02.jpg").write_text("x"), "02.jpg: the image cannot be decoded"),
        (lambda folder: [shutil.rmtree(folder / name) for name in ("rgb", "depth")], "only thermal frames"),
        (lambda folder: (folder / "labels.csv").unlink(), "has no labels.csv"),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(copy, spoil, cause):
    spoil(copy)
    with pytest.raises(InvalidInputError, match=cause):
        gather_samples(folder_samples(copy, [], None, None))


def test_a_credentials_file_may_name_services_that_the_training_does_not_need(copy, tmp_path):
    relabel((",0,", ",1,"))(copy)
    named = Endpoint("127.0.0.1:1", tmp_path / "credentials.json")
    with pytest.raises(InvalidInputError, match="only one class"):
        train([copy], Options({}, None, None, False, named, named, []), copy / "model", None, 1, False)


def test_a_refusal_is_one_line_and_leaves_the_earlier_model(copy):
    relabel((",0,", ",1,"))(copy)
    assert "only one class" in refusal("train", "multiclassifier", copy, "--out", copy / "model")
    (copy / "model").write_text("earlier")
    assert "is not a model from" in refusal("train", "multiclassifier", copy, "--out", copy / "model")
    assert (copy / "model").read_text() == "earlier"


def test_a_folder_as_people_save_it_gives_the_same_samples(site, copy):
    relabel((",1,", ".JPG;Yes;"), (",0,", ".jpg;0,00;"), ("frame,present,", "\ufeffTitle\n\nFrame;Present;"))(
        copy
    )
    (copy / "rgb").rename(copy / "Colour")
    (copy / "labels.csv").rename(copy.parent / "Labels.CSV")
    shutil.make_archive(copy.parent / "frames", "zip", copy)

    def read(folder):
        return [
            (*each[:3], each.pixels[SensorKind.COLOR].sum())
            for each in folder_samples(folder, [], None, None)
        ]

    assert read(copy.parent) == read(site)


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    """Return a bag in which one person leaves the view and another enters, and the truth for each stamp."""
    drive = list(Simulation(seed=4, seconds=7, figures=CAST[:2], parked=True).with_truth())
    path = tmp_path_factory.mktemp("bag") / "hall"
    with writing(path) as bag:
        bag.robot([reading for reading, _ in drive])
    frames = [(reading, truth) for reading, truth in drive if reading.kind is SensorKind.COLOR]
    return path, {reading.stamp_ns: any(each.box for each in truth) for reading, truth in frames}


def test_the_lasers_tracks_label_a_recording(passing, gateway):
    bag = open_recording(passing[0], {})
    tracks = laser_tracks(gateway, bag, pytest.fail)
    samples = list(recording_samples("hall", bag, tracks, CAMERAS, 0.2, None, pytest.fail))
    assert {sample.present for sample in samples} == {False, True}
    assert np.mean([each.present == passing[1][int(each.name.split()[2])] for each in samples]) > 0.9
    # The thermopile sees the middle 38 of the colour camera's 77 degrees.
    assert samples[0].thermal_view == pytest.approx((0.285, 0.222, 0.715, 0.778), abs=0.005)
    elsewhere = [replace(result, frame="map") for result in tracks]
    assert list(recording_samples("hall", bag, elsewhere, CAMERAS[1:], 2, None, pytest.fail)) == []


def test_a_model_is_trained_from_an_unlabelled_bag(passing, services, tmp_path):
    options = "--depth", "none", "--gateway", services["gateway"].address, "--jobs", 1
    done = run("train", "multiclassifier", passing[0], "--out", tmp_path / "hall.safetensors", *options)
    assert done.returncode == 0, done.stderr
    assert "stretches of one recording  multiclassifier" in done.stdout
    assert {root.choice.cue for root in Multiclassifier.load(tmp_path / "hall.safetensors").roots} == {
        "color",
        "thermal",
    }


def test_serving_needs_no_training_library():
    program = "import sys, whowhere_services.detector.baselines.multiclassifier.detector; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert {"sklearn", "scipy", "skimage", "joblib"} & set(modules.split()) == set()
