"""The rule that calls a crop a stranger follows its description and its configuration."""

import numpy as np
import pytest

from whowhere_services.identity.recognition.stranger_rule import (
    StrangerRuleConfig,
    Threshold,
    decide,
    threshold_from_impostors,
    threshold_from_spread,
)

CONFIG = StrangerRuleConfig()


def decided(*similarities, config=CONFIG):
    return decide(np.array(similarities, "f4"), Threshold(0.5, config.log_ratio_per_similarity), config)


def test_a_name_needs_a_similarity_above_the_threshold():
    assert [decided(best, 0.1).is_known for best in (0.49, 0.51)] == [False, True]
    assert [decided(best).is_known for best in (0.49, 0.51)] == [False, True]


def test_a_name_needs_a_lead_over_the_second_person():
    assert [decided(0.8, second).is_known for second in (0.77, 0.75)] == [False, True]
    assert decided(0.8, 0.77, config=StrangerRuleConfig(min_lead=0.02)).is_known


def test_a_large_gallery_needs_a_higher_similarity_but_reports_the_same_evidence():
    small, large = decided(0.55, *[0] * 19), decided(0.55, *[0] * 199)
    assert (small.is_known, large.is_known) == (True, False)
    assert small.log_ratios[0] == large.log_ratios[0]
    assert decided(0.62, *[0] * 199).is_known


def test_the_score_is_a_half_at_the_threshold_and_the_evidence_is_bounded():
    result = decided(0.5, 1, -1)
    assert result.scores[0] == 0.5
    assert result.log_ratios.tolist() == [2.5, 8, -8]


def test_the_threshold_follows_the_gallery_only_within_the_fitted_range():
    def threshold(log_spread=2.0, log_variance=4.0, has_one_outfit=False):
        return threshold_from_spread(log_spread, log_variance, has_one_outfit, CONFIG).similarity

    assert threshold() == pytest.approx(0.26)
    assert threshold() < threshold(log_spread=2.6) == threshold(log_spread=9)
    assert threshold() > threshold(log_variance=4.8) == threshold(log_variance=9)
    assert threshold(has_one_outfit=True) == pytest.approx(0.22)


def from_impostors(deviation, people, mean=0.0):
    impostors = np.random.default_rng(0).normal(mean, deviation, 2000).astype("f4")
    return threshold_from_impostors(impostors, people, -0.2, CONFIG)


@pytest.mark.parametrize("people", [5, 10, 20])
def test_few_gaussian_strangers_pass_the_threshold_that_the_impostors_set(people):
    strangers = np.random.default_rng(1).normal(0, 0.14, (20_000, people)).max(axis=1)
    assert 0.001 < np.mean(strangers > from_impostors(0.14, people).similarity) < 0.03


def test_the_threshold_rises_where_people_look_alike_but_one_double_cannot_silence_a_gallery():
    varied, alike, doubled = from_impostors(0.1, 8), from_impostors(0.18, 8), from_impostors(0.6, 8, 0.5)
    assert varied.similarity + 0.1 < alike.similarity < doubled.similarity < 0.75
    assert varied.log_ratio_per_similarity > alike.log_ratio_per_similarity
