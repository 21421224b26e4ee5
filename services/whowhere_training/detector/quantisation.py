"""Measures the range of each layer's output, which sets its quantisation to 8 bits."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from whowhere.images import Pixels
from whowhere_services.detector.networks.architecture import OUTPUT
from whowhere_services.runtime.models.onnx_graph import Graph, Weights
from whowhere_training.detector.batches import Batch

# The ranges are measured on one image from each batch of this many rounds.
_ROUNDS = 6
# A range is this many times the extremes of a typical image, because clipping changes the scores more than
# coarser rounding does.
_HEADROOM = 1.2


def sample_images(batches: Iterator[tuple[Batch, Batch]]) -> list[Pixels]:
    """Return the first image of several batches, each as a batch of one. They cover every kind of camera."""
    return [batch.images[:1] for pair in itertools.islice(batches, _ROUNDS) for batch in pair]


def activation_ranges(graph: Graph, samples: Sequence[Pixels]) -> Weights:
    """Return each layer's range under the key `name/range`. The output layer stays in float, and has none."""
    ranges = graph.measure_ranges(samples, share=1)
    return {
        f"{name}/range": _HEADROOM * np.array(ends, np.float32)
        for name, ends in ranges.items()
        if name != OUTPUT
    }
