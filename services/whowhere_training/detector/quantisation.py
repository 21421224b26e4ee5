"""The range of each step of a network, for eight bits."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from whowhere.images import Pixels
from whowhere_services.detector.networks.architecture import OUTPUT
from whowhere_services.runtime.models.onnx_graph import Graph, Weights
from whowhere_training.detector.batches import Batch

_ROUNDS = 6
# Over a typical picture's extremes: clipping moves the scores more than coarser rounding does.
_HEADROOM = 1.2


def sample_images(batches: Iterator[tuple[Batch, Batch]]) -> list[Pixels]:
    """Single pictures, of every sensor."""
    return [batch.images[:1] for pair in itertools.islice(batches, _ROUNDS) for batch in pair]


def activation_ranges(graph: Graph, samples: Sequence[Pixels]) -> Weights:
    """As `architecture.ranges_of` reads them. The last step stays in float."""
    ranges = graph.measure_ranges(samples, share=1)
    return {
        f"{name}/range": _HEADROOM * np.array(ends, np.float32)
        for name, ends in ranges.items()
        if name != OUTPUT
    }
