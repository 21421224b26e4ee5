"""Tests what happens to a track that stops where a camera sees something half like a person."""

import numpy as np
import pytest

from support.laser_scenes import person, placed, times, tracked_in_process
from whowhere import Coverage, Observation, Observations

WALKER, COAT = np.eye(2, 16, dtype="f4")


def walk_and_stop(signature, probability, with_laser):
    """Somebody walks for two seconds. For six more, the camera finds something where they stopped."""
    for k, seconds in enumerate(times(8)):
        place = complex(3, min(seconds, 2) - 1)
        if with_laser:
            yield placed(seconds, person(place)[:1] if seconds > 2 else person(3 - 1j, 1j, seconds))
        if k % 2 == 0:
            look = (0.99, WALKER) if seconds <= 2 else (probability, signature)
            seen = Observation(place.real, place.imag, 0.01, 0, 0.01, *look)
            yield Observations(round(seconds * 1e9), "odom", [seen], "color", Coverage(0, 0, 0, 0.7, 0.5, 8))


@pytest.mark.parametrize("with_laser", [False, True])
@pytest.mark.parametrize(
    ("signature", "probability", "lasts"),
    [(COAT, 0.5, False), (WALKER, 0.5, True), (None, 0.5, True), (COAT, 0.97, True)],
)
def test_only_a_weak_observation_that_is_unlike_the_person_ends_the_track(
    signature, probability, lasts, with_laser
):
    answers = tracked_in_process(list(walk_and_stop(signature, probability, with_laser)))
    assert any(each.tracks for each in answers)
    assert bool(answers[-1].tracks) == lasts
