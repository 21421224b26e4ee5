"""Implements the paper's two neural networks. Elman's is the feedforward one with a context layer added."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhere_services.identity.recognition.descriptor import Vectors

_LEARNING_RATE = 0.3
_STEPS = 5000
# Training shows this many sequences side by side. Each starts at a random view of a random person.
_BATCH_SIZE = 8
# A sequence has this many views for Elman's network, and one for the feedforward network.
_SEQUENCE_LENGTH = 10


def _sigmoid(x: NDArray[np.floating[Any]]) -> Vectors:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


class MultilayerPerceptron:
    """Has one hidden layer of sigmoid units, and one output for each person.

    It is trained by back-propagation towards one-hot targets. If it is recurrent, the hidden layer also gets
    its own previous output, which is called the context.
    """

    def __init__(self, people: Sequence[Vectors], seed: int, hidden: int, is_recurrent: bool) -> None:
        rng = np.random.default_rng(seed)
        views = np.concatenate(people)
        self._mean, self._deviation = views.mean(axis=0), views.std(axis=0).clip(1e-3)
        self._context_size = hidden if is_recurrent else 0
        self._hidden_weights = rng.uniform(-0.3, 0.3, (views.shape[1] + self._context_size, hidden))
        self._output_weights = rng.uniform(-0.3, 0.3, (hidden, len(people)))
        # With c people, the outputs start near 1 / c, so that no steps are spent on learning that.
        self._hidden_bias, self._output_bias = np.zeros(hidden), np.full(len(people), -np.log(len(people)))

        counts = np.array([len(own) for own in people])
        starts = np.cumsum(counts) - counts
        run = _SEQUENCE_LENGTH if is_recurrent else 1
        for _ in range(_STEPS // run):
            targets = rng.integers(len(people), size=_BATCH_SIZE)
            first, context = (
                rng.integers(counts[targets]),
                np.zeros((_BATCH_SIZE, self._context_size), np.float32),
            )
            for step in range(run):
                context = self._learn(
                    views[starts[targets] + (first + step) % counts[targets]], context, targets
                )

    def _forward(self, views: Vectors, context: Vectors) -> tuple[Vectors, Vectors, Vectors]:
        inputs = np.hstack([(views - self._mean) / self._deviation, context])
        hidden = _sigmoid(inputs @ self._hidden_weights + self._hidden_bias)
        return inputs, hidden, hidden @ self._output_weights + self._output_bias

    def _learn(self, views: Vectors, context: Vectors, targets: NDArray[np.int64]) -> Vectors:
        """Take one gradient step on the squared error, and return the next context.

        As in Elman's network, no error flows back through the context.
        """
        inputs, hidden, logits = self._forward(views, context)
        outputs = _sigmoid(logits)
        errors = outputs.copy()
        errors[np.arange(len(targets)), targets] -= 1
        output_delta = _LEARNING_RATE * errors * outputs * (1 - outputs)
        hidden_delta = output_delta @ self._output_weights.T * hidden * (1 - hidden)
        self._output_weights -= hidden.T @ output_delta
        self._output_bias -= output_delta.sum(axis=0)
        self._hidden_weights -= inputs.T @ hidden_delta
        self._hidden_bias -= hidden_delta.sum(axis=0)
        return hidden[:, : self._context_size]

    def decide(self, sequence: Vectors) -> Vectors:
        """Return the logarithms of the outputs, with shape (views, people)."""
        context, rows = np.zeros((1, self._context_size), np.float32), []
        for view in sequence:
            _, hidden, logits = self._forward(view[None], context)
            context = hidden[:, : self._context_size]
            rows.append(-np.logaddexp(0, -logits[0]))
        return np.array(rows, np.float32)
