"""The default method recognises simulated people, whose crops come from the detector service."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.gallery import GREEN, views
from support.helpers import ENROLLED, NO_ONE
from support.recognition import default_recogniser, learned, names
from whowhere.results import Identification
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.simulator.simulation import introductions


@pytest.fixture(scope="module")
def default():
    return default_recogniser()


def pixels(crops_by_name):
    return {name: [crop.rgb() for crop in own] for name, own in crops_by_name.items()}


@pytest.fixture(scope="module")
def simulated(default, crops):
    return {name: learned(default, own[::3]) for name, own in pixels(crops).items()}


@pytest.fixture(scope="module")
def unseen():
    """Return crops of the simulated people in other rooms."""
    return pixels(crops_by_person(*introductions([*ENROLLED, NO_ONE], seed=5, views=4), report=pytest.fail))


@pytest.mark.parametrize("count", [1, 3, 5])
def test_simulated_people_are_named_in_other_rooms_and_strangers_are_not(default, simulated, unseen, count):
    people = {figure.name: simulated[figure.name] for figure in ENROLLED[:count]}
    said = {person: names(default, people, own) for person, own in unseen.items()}
    assert np.mean([name == person for person in people for name in said.pop(person)]) > 0.95
    assert np.mean([name is not None for own in said.values() for name in own]) <= 0.05


def test_a_box_that_is_off_or_ends_at_the_thighs_still_gives_the_right_person(default, simulated, unseen):
    matcher = default.matcher(simulated)
    for person, (crop, *_) in unseen.items():
        height, width, _ = crop.shape
        cut = [crop[:, width // 4 :], crop[: height * 2 // 3], crop // 3 * 2]
        assert [answer.candidates[0].name for answer in matcher.identify(cut)] == [person] * 3


def test_signatures_need_no_gallery_and_tell_people_apart(default, simulated, unseen):
    asked = [crop for own in unseen.values() for crop in own[:4]]
    alone, among = (
        np.array(
            [answer.signature for answer in default.matcher(people).identify(asked, with_signatures=True)]
        )
        for people in ({}, simulated)
    )
    assert alone.tolist() == among.tolist()
    assert np.linalg.norm(alone, axis=1) == pytest.approx(1, abs=1e-5)
    who, alike = np.arange(len(asked)) // 4, alone @ alone.T
    assert np.median(alike[who[:, None] == who]) > 0.8 > alike[who[:, None] != who].max()


def test_an_answer_survives_the_wire(default, simulated):
    (answer,) = default.matcher(simulated).identify(views(GREEN, 1), with_signatures=True)
    back = Identification.from_proto(answer.to_proto())
    assert back.signature.tolist() == answer.signature.tolist()
    assert [each.log_ratio for each in back.candidates] == pytest.approx(
        [each.log_ratio for each in answer.candidates]
    )


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([(0, 1), (255, 256), (0, 256)]))
def test_any_image_gets_a_finite_answer_and_no_name(default, simulated, height, width, levels):
    crop = np.random.default_rng(0).integers(*levels, (height, width, 3), "u1")
    (answer,) = default.matcher(simulated).identify([crop], with_signatures=True)
    assert answer.name is None
    assert all(0 <= each.score <= 1 and abs(each.log_ratio) <= 8 for each in answer.candidates)
    assert np.isfinite(answer.signature).all()
