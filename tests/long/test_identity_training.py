"""Training the descriptor of clothes gives arrays like the shipped ones."""

import numpy as np

from whowhere_services.identity.models import WEIGHTS
from whowhere_training.reid import fit


def test_training_writes_arrays_like_the_shipped_ones(crops, monkeypatch):
    monkeypatch.setattr(fit, "_PEOPLE_PER_STEP", 2)
    people = [[crop.rgb() for crop in own[:24:3]] for own in crops.values()]
    for name, made in zip(("network.npz", "metric.npz"), fit.fit(people, 20, iter), strict=True):
        with np.load(WEIGHTS / name) as shipped:
            assert {key: made[key].shape for key in made} == {key: shipped[key].shape for key in shipped}
            assert all(np.isfinite(made[key]).all() and made[key].any() for key in made if key != "steps")
