"""The evidence of a second, made-up cue is added to that of the clothes."""

import numpy as np
import pytest

from support.helpers import dressed
from whowhere import InvalidInputError
from whowhere_services.identity.recognition import Outfit, Recogniser
from whowhere_services.identity.recognition.config import BaselineConfig, RecognitionConfig
from whowhere_services.identity.recognition.cues import Cue
from whowhere_services.identity.recognition.descriptor import Scores

GREEN, BLUE, GREY = (40, 170, 70), (40, 80, 200), (70, 80, 100)
# The paper's descriptor needs no model.
CLOTHES_ONLY = Recogniser("esom")


class Badge:
    """Reads a number from the crop's corner, where the clothes' descriptor does not look. 0 is no badge."""

    made_by = "badge", 1, None
    dimensions = max_views = 1
    prototype_counts = range(1, 2)

    def __init__(self, strength):
        self.strength, self.crops_described = strength, 0

    def describe(self, crop):
        self.crops_described += 1
        return crop[0, 0, :1].astype("f4") if crop[0, 0, 0] else None

    def is_plausible(self, rows):
        return True

    def scorer(self, people):
        return BadgeScorer(people, self.strength)


class BadgeScorer:
    def __init__(self, people, strength):
        self.names, self.strength = list(people), strength
        self.numbers = np.array([own[0].views[0, 0] for own in people.values()])

    def score(self, vector):
        log_ratios = np.where(self.numbers == vector[0], self.strength, -self.strength).astype("f4")
        return Scores(1 / (1 + np.exp(2.5 - log_ratios)), log_ratios, bool(log_ratios.max() > 2.5))


def badge(number):
    rows = np.array([[number]], "f4")
    return Outfit(*Badge.made_by, rows, rows, 0)


def clothes(top):
    (outfit,) = CLOTHES_ONLY.learn(CLOTHES_ONLY.describe(dressed(top, GREY, seed) for seed in range(10)), [])
    return outfit


def answer(recogniser, people, top, number):
    crop = dressed(top, GREY, 50)
    crop[0, 0] = number
    return recogniser.matcher(people).identify([crop])[0]


def with_badges(strength, **options):
    return Recogniser("esom", extra_cues=[Cue((Badge(strength),))], **options)


def log_ratios(identification):
    return {each.name: each.log_ratio for each in identification.candidates}


@pytest.fixture(scope="module")
def people():
    return {"ann": [clothes(GREEN), badge(1)], "bob": [clothes(BLUE), badge(2)]}


def test_the_log_ratios_of_two_cues_are_summed_and_not_clipped(people):
    alone = log_ratios(answer(CLOTHES_ONLY, people, GREEN, 1))
    both = answer(with_badges(5), people, GREEN, 1)
    assert log_ratios(both) == pytest.approx({"ann": alone["ann"] + 5, "bob": alone["bob"] - 5})
    assert (both.name, log_ratios(both)["ann"] > 8) == ("ann", True)


def test_a_cue_that_abstains_changes_nothing(people):
    assert answer(with_badges(5), people, GREEN, 0) == answer(CLOTHES_ONLY, people, GREEN, 0)


def test_a_cue_says_nothing_of_somebody_for_whom_it_has_nothing_stored(people):
    mixed = {"ann": people["ann"][:1], "bob": people["bob"], "cy": [badge(3)]}
    alone = log_ratios(answer(CLOTHES_ONLY, mixed, GREEN, 3))
    both = log_ratios(answer(with_badges(1), mixed, GREEN, 3))
    assert both == pytest.approx({"ann": alone["ann"], "bob": alone["bob"] - 1, "cy": 1})


def test_a_cue_with_nothing_stored_is_never_run(people):
    descriptor = Badge(5)
    recogniser = Recogniser("esom", extra_cues=[Cue((descriptor,))])
    assert answer(recogniser, {"ann": people["ann"][:1]}, GREEN, 1).name == "ann"
    assert descriptor.crops_described == 0


def test_a_second_cue_tells_apart_two_people_in_the_same_clothes():
    twins = {"ann": [clothes(GREEN), badge(1)], "bob": [clothes(GREEN), badge(2)]}
    assert [answer(with_badges(1), twins, GREEN, number).name for number in (0, 1, 2)] == [None, "ann", "bob"]


def test_two_weak_cues_together_give_a_name(people):
    # With this ratio the clothes never give a name by themselves, and nor does a badge of strength 2.
    weak = with_badges(
        2, config=RecognitionConfig(baselines=BaselineConfig(max_distance_ratio=0, max_log_ratio=2))
    )
    assert answer(weak, people, GREEN, 0).name is None
    assert answer(weak, {"ann": [badge(1)]}, GREEN, 1).name is None
    assert answer(weak, people, GREEN, 1).name == "ann"


def test_a_cue_that_contradicts_the_clothes_makes_a_stranger(people):
    assert [answer(with_badges(6), people, GREEN, number).name for number in (0, 9)] == ["ann", None]


def test_there_is_no_evidence_and_no_name_if_every_cue_abstains():
    nobody = answer(with_badges(5), {"ann": [badge(1)]}, GREEN, 0)
    assert (nobody.name, log_ratios(nobody)) == (None, {"ann": 0})


def test_a_cues_outfit_is_accepted_for_import_only_where_the_cue_is_known():
    with_badges(5).check(badge(1))
    with pytest.raises(InvalidInputError, match="this release does not have"):
        CLOTHES_ONLY.check(badge(1))
