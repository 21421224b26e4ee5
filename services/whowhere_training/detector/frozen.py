"""Runs layers that do not learn with onnxruntime, in 8 bits as the service does."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whowhere.images import Pixels
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph
from whowhere_services.runtime.models.registry import OnnxRuntime


class FrozenNetwork:
    """Maps images, shape (images, height, width, 3), to the named outputs of a graph, as torch tensors."""

    def __init__(self, graph: Graph, outputs: Sequence[str]) -> None:
        self._session = OnnxRuntime("auto", torch.get_num_threads()).open(
            graph.model(outputs).SerializeToString()
        )

    def __call__(self, images: Pixels) -> list[Tensor]:
        # The images run one at a time, because a whole batch's feature maps would not fit the processor's
        # cache.
        outputs = zip(*(self._session.run(None, {INPUT: each[None]}) for each in images), strict=True)
        return [torch.cat(list(map(torch.from_numpy, each))) for each in outputs]
