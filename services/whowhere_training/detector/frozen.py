"""Layers that do not learn, run in eight bits as they are served."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whowhere.images import Pixels
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph
from whowhere_services.runtime.models.registry import OnnxRuntime


class FrozenNetwork:
    def __init__(self, graph: Graph, outputs: Sequence[str]) -> None:
        self._session = OnnxRuntime("auto", torch.get_num_threads()).open(
            graph.model(outputs).SerializeToString()
        )

    def __call__(self, images: Pixels) -> list[Tensor]:
        # One at a time, since a batch's layers would not fit the processor's cache.
        outputs = zip(*(self._session.run(None, {INPUT: each[None]}) for each in images), strict=True)
        return [torch.cat(list(map(torch.from_numpy, each))) for each in outputs]
