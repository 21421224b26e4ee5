"""Each method learns outfits from drawn crops, names their people, and names no stranger."""

import dataclasses
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.gallery import BLUE, GREEN, GREY, YELLOW, views
from support.helpers import dressed
from support.recognition import default_recogniser, learned, names
from whowhere import InvalidInputError, LimitError, UnavailableError
from whowhere.results import Identification
from whowhere_services.identity.recognition import Method, Recogniser
from whowhere_services.identity.recognition.baselines import esom, hsv_moments
from whowhere_services.identity.recognition.baselines.classifiers import CLASSIFIERS
from whowhere_services.identity.recognition.config import (
    DEFAULT_CONFIG,
    BaselineConfig,
    OutfitConfig,
    RecognitionConfig,
)
from whowhere_services.identity.recognition.stranger_rule import StrangerRuleConfig

WHITE = (230, 230, 230)
MAX_OUTFITS = DEFAULT_CONFIG.max_outfits_per_person


@pytest.fixture(scope="module")
def default():
    return default_recogniser()


def test_the_features_are_mean_and_variance_of_hsv_in_a_sixth_a_third_and_a_half():
    bands = np.array([(0, 255, 0), (0, 0, 102), (0, 0, 0), (255, 255, 255)], "u1")
    crop = np.repeat(np.repeat(bands, [32, 64, 48, 48], axis=0)[:, None], 96, axis=1)
    head, torso, legs = hsv_moments.describe(crop).reshape(3, 6)
    assert head == pytest.approx([1 / 3, 1, 1, 0, 0, 0], abs=0.005)
    assert torso == pytest.approx([2 / 3, 1, 0.4, 0, 0, 0], abs=0.005)
    assert legs == pytest.approx([0, 0, 0.5, 0, 0, 0.25], abs=0.005)


def test_a_map_has_25_units_that_cover_both_of_two_looks():
    vectors = np.array([hsv_moments.describe(crop) for crop in views(GREEN) + views(BLUE)])
    units = esom.train_map(vectors)
    assert units.shape == (25, 18)
    assert np.linalg.norm(vectors[:, None] - units, axis=-1).min(axis=1).max() < 0.05


def cloud(centre, deviation, count, seed):
    return np.random.default_rng(seed).normal(centre, deviation, (count, 18)).astype("f4")


def test_bayes_uses_the_spread_that_minimum_distance_cannot_see():
    people = [cloud(0.5, 0.01, 200, 0), cloud(0.5, 0.1, 200, 1)]
    narrow = cloud(0.5, 0.01, 100, 2)
    assert (CLASSIFIERS["bayes"](people, 0).decide(narrow).argmax(axis=1) == 0).all()
    assert CLASSIFIERS["bayes"](people, 0).decide(cloud(0.5, 0.1, 100, 3)).argmax(axis=1).all()
    assert (
        0.1
        < CLASSIFIERS["minimum-distance"](people, 0).decide(cloud(0.5, 0.1, 100, 3)).argmax(1).mean()
        < 0.9
    )


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_a_classifier_copes_with_one_view_and_with_equal_views(method):
    people = [cloud(0.2, 0, 1, 0), cloud(0.5, 0, 30, 0), cloud(0.8, 0.01, 3, 0)]
    classifier = CLASSIFIERS[method](people, 0)
    values = np.array([classifier.decide(own[[0, 0, 0]])[-1] for own in people])
    assert np.isfinite(values).all()
    assert values.argmax(axis=1).tolist() == [0, 1, 2]


def test_only_the_elman_network_remembers_who_came_before():
    """Every second view of both people is the same."""
    people = [cloud(centre, 0.01, 60, 0) for centre in (0.3, 0.7)]
    for own in people:
        own[1::2] = 0.5

    def right(method):
        classifier = CLASSIFIERS[method](people, 0)
        return np.mean([classifier.decide(own).argmax(axis=1) == who for who, own in enumerate(people)])

    assert (right("elman"), right("feedforward")) == (1, 0.75)


@pytest.mark.parametrize("method", get_args(Method))
def test_each_method_names_the_enrolled_and_ranks_them_for_a_stranger(default, method):
    recogniser = Recogniser(method)
    people = {"green": learned(recogniser, views(GREEN)), "blue": learned(recogniser, views(BLUE))}
    green, blue, stranger = recogniser.matcher(people).identify(
        [dressed(GREEN, GREY, 99), dressed(BLUE, GREY, 99), dressed(YELLOW, WHITE)]
    )
    assert (green.name, blue.name, stranger.name) == ("green", "blue", None)
    assert green.candidates[0].score > 0.5 > stranger.candidates[0].score >= stranger.candidates[1].score
    assert green.candidates[0].log_ratio > 3
    assert max(green.candidates[1].log_ratio, stranger.candidates[0].log_ratio) < 0


@pytest.mark.parametrize("method", ["esom", "body-parts"])
def test_it_works_with_nobody_and_with_one_view_of_one_person(default, method):
    recogniser = Recogniser(method)
    assert recogniser.matcher({}).identify(views(GREEN, 1)) == [Identification(None, ())]
    people = {"green": learned(recogniser, views(GREEN, 1))}
    assert names(recogniser, people, views(GREEN, 1, 5) + views(BLUE, 1)) == ["green", None]


@pytest.mark.parametrize("method", ["esom", "body-parts"])
def test_two_people_in_the_same_clothes_get_no_name(default, method):
    recogniser = Recogniser(method)
    people = dict.fromkeys(["first", "second"], learned(recogniser, views(GREEN)))
    assert names(recogniser, people, views(GREEN, 3) + views(GREEN, 3, 50)) == [None] * 6


def test_other_clothes_start_an_outfit_and_the_same_clothes_add_to_theirs(default):
    (green,) = learned(default, views(GREEN))
    kept, blue = learned(default, views(BLUE), [green])
    assert kept is green
    same, more = learned(default, views(GREEN, 5, 20), [green, blue])
    assert (same, len(more.views)) == (blue, 15)
    asked = [*views(GREEN, 1, 50), *views(BLUE, 1, 50), dressed(YELLOW, WHITE)]
    assert names(default, {"one": [blue, more]}, asked) == ["one", "one", None]


def test_one_call_with_two_sets_of_clothes_makes_two_outfits(default):
    assert [len(each.views) for each in learned(default, views(GREEN, 12) + views(BLUE, 6))] == [12, 6]


def made_up(look, count, seed):
    centre = np.random.default_rng(look).normal(0, 0.6, 640)
    return np.random.default_rng([look, seed]).normal(centre, 0.2, (count, 640)).astype("f4")


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(1, 100), st.integers(0, 2)), min_size=1, max_size=14)
)
def test_outfits_stay_bounded_and_a_repeated_call_changes_nothing(default, calls):
    outfits = []
    for call in calls:
        outfits = default.learn(made_up(*call), outfits)
        assert default.learn(made_up(*call), outfits) == outfits
    assert 1 <= len(outfits) <= MAX_OUTFITS
    for outfit in outfits:
        default.check(outfit)


def test_no_outfit_is_dropped_for_a_new_one_and_one_past_the_limit_is_refused(default):
    outfits = []
    for look in range(MAX_OUTFITS):
        outfits = default.learn(made_up(look, 5, 0), outfits)
    assert len(outfits) == MAX_OUTFITS > 8
    later = default.learn(made_up(0, 5, 1), outfits)
    assert (later[:-1], len(later[-1].views)) == (outfits[1:], 10)
    with pytest.raises(LimitError, match="101 outfits of one person"):
        default.learn(made_up(999, 5, 0), outfits)


def test_the_configured_limits_bound_outfits_and_candidates(default):
    outfits = OutfitConfig(max_views=4, max_prototypes=2)
    small = Recogniser(config=RecognitionConfig(max_outfits_per_person=1, candidates=2, outfits=outfits))
    people = {f"p{look}": small.learn(made_up(look, 9, 0), []) for look in range(3)}
    assert {(len(each.views), len(each.prototypes)) for (each,) in people.values()} == {(4, 2)}
    assert len(small.matcher(people).identify(views(GREEN, 1))[0].candidates) == 2
    with pytest.raises(LimitError, match="limit of 1;"):
        small.learn(made_up(9, 5, 0), people["p0"])


@pytest.mark.parametrize("method", ["esom", "bayes", "body-parts"])
def test_a_stricter_configuration_calls_an_enrolled_person_a_stranger(default, method):
    strict = RecognitionConfig(
        stranger_rule=StrangerRuleConfig(base_threshold=1), baselines=BaselineConfig(radius_limits=(0, 1e-5))
    )
    people, crops = {"green": learned(Recogniser(method), views(GREEN))}, views(GREEN, 1, 50)
    assert names(Recogniser(method), people, crops) == ["green"]
    assert names(Recogniser(method, config=strict), people, crops) == [None]


def test_the_papers_method_keeps_views_of_the_first_clothes_however_many_follow():
    recogniser, rng = Recogniser("esom"), np.random.default_rng(0)
    first, later = rng.uniform(0, 0.1, (500, 18)).astype("f4"), rng.uniform(0.5, 1, (2000, 18)).astype("f4")
    (outfit,) = recogniser.learn(later, recogniser.learn(first, []))
    assert 350 < np.count_nonzero(outfit.views[:, 0] < 0.2) < 450


@pytest.mark.parametrize("value", [100, 5, -3])
def test_an_outfit_that_no_crop_could_give_is_refused_and_spoils_no_other(default, value):
    people = {"green": learned(default, views(GREEN)), "blue": learned(default, views(BLUE))}
    (model,) = people["green"]
    odd = dataclasses.replace(
        model, views=np.full_like(model.views, value), prototypes=np.full_like(model.prototypes, value)
    )
    with pytest.raises(InvalidInputError, match="out of range"):
        default.check(odd)
    # A gallery may hold one already.
    crops = [views(GREEN)[0], views(BLUE)[0]]
    clean, spoiled = (default.matcher(each).identify(crops) for each in (people, people | {"odd": [odd]}))
    assert [each.name for each in spoiled] == ["green", "blue"]
    assert [each.candidates[0].score for each in spoiled] == pytest.approx(
        [each.candidates[0].score for each in clean]
    )


def test_merging_keeps_each_outfit_once_and_loses_none(default):
    outfits = [default.learn(made_up(look, 2, 0), [])[0] for look in range(10)]
    old = learned(Recogniser("esom"), views(GREEN))
    assert default.merged([*old, *outfits, dataclasses.replace(outfits[-1])]) == [*old, *outfits]
    assert default.learn(made_up(99, 2, 0), outfits)[:-1] == outfits
    with pytest.raises(LimitError, match="outfits of one person"):
        default.merged([dataclasses.replace(old[0], views=old[0].views + k) for k in range(101)])


def test_a_large_gallery_finds_its_people_and_rates_those_who_are_expected(default):
    people = {f"p{look}": default.learn(made_up(look, 3, 0), []) for look in range(300)}
    people["green"] = learned(default, views(GREEN))
    (answer,) = default.matcher(people).identify(views(GREEN, 1, 50), expected=[*list(people)[:9], "nobody"])
    scores = [each.score for each in answer.candidates]
    assert (answer.name, scores) == ("green", sorted(scores, reverse=True))
    assert set(list(people)[:9]) <= {each.name for each in answer.candidates} <= set(people)


def test_outfits_of_the_18_features_match_as_the_paper_has_it_under_any_default(default):
    paper = Recogniser("esom")
    people = {"green": learned(paper, views(GREEN)), "blue": learned(paper, views(BLUE))}
    crop = dressed(GREEN, GREY, 99)
    (answer,) = default.matcher(people).identify([crop])
    apart = [
        np.linalg.norm(own.prototypes - hsv_moments.describe(crop), axis=1).min()
        for (own,) in people.values()
    ]
    assert answer.name == "green"
    assert [each.score for each in answer.candidates] == pytest.approx(
        [1 / (1 + (each / 0.11) ** 2) for each in apart], abs=1e-3
    )


@pytest.mark.parametrize("method", ["esom", "body-parts"])
def test_a_gallery_may_mix_descriptors_even_in_one_person(default, method):
    paper, red = Recogniser("esom"), (200, 30, 30)
    people = {
        "old": learned(paper, views(GREEN)),
        "new": learned(default, views(BLUE)),
        "both": learned(default, views(red), learned(paper, views(YELLOW))),
    }
    asked = [dressed(top, GREY, 50) for top in (GREEN, BLUE, YELLOW, red)] + [dressed(WHITE, WHITE)]
    assert names(Recogniser(method), people, asked) == ["old", "new", "both", "both", None]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights_hash": "0" * 64}, "this release does not have"),
        ({"views": np.zeros((65, 640), "f4")}, "wrong number or length"),
        ({"prototypes": np.zeros((0, 640), "f4")}, "wrong number or length"),
        ({"prototypes": np.zeros((1, 18), "f4")}, "wrong number or length"),
        ({"views": np.full((1, 640), np.nan, "f4")}, "out of range"),
        ({"spacing": np.inf}, "out of range"),
    ],
)
def test_an_outfit_that_no_descriptor_made_is_refused(default, change, cause):
    (outfit,) = default.learn(made_up(0, 3, 0), [])
    with pytest.raises(InvalidInputError, match=cause):
        default.check(dataclasses.replace(outfit, **change))


def test_without_the_model_only_what_needs_it_fails_and_only_until_it_comes(default, monkeypatch, tmp_path):
    old = {"green": learned(Recogniser("esom"), views(GREEN))}
    with monkeypatch.context() as changed:
        changed.setenv("WHOWHERE_MODELS", str(tmp_path))
        recogniser = Recogniser()
        (answer,) = recogniser.matcher(old).identify(views(GREEN, 1, 50), with_signatures=True)
        assert (answer.name, answer.signature) == ("green", None)
        with pytest.raises(UnavailableError, match="whowhere models fetch"):
            recogniser.describe(views(GREEN, 1))
    assert recogniser.describe(views(GREEN, 1)).shape == (1, 640)
