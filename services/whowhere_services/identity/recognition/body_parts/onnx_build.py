"""The default descriptor's network in ONNX, from the pretrained backbone and the shipped changes to it."""

import numpy as np
import onnx

from whowhere_services.identity.models import BODY_PARTS
from whowhere_services.identity.recognition.body_parts.backbone import resnet18
from whowhere_services.identity.recognition.body_parts.preprocessing import PARTS
from whowhere_services.runtime.models.onnx_graph import Graph, Weights
from whowhere_services.runtime.models.resnet import folded


def build(pretrained: Weights) -> onnx.ModelProto:
    with np.load(BODY_PARTS.ingredients[0]) as trained:
        return network(pretrained, dict(trained))


def backbone(graph: Graph, pretrained: Weights, trained: Weights) -> list[str]:
    convolutions = dict(folded(pretrained))
    for name, (weight, bias) in convolutions.items():
        if f"{name}.up" in trained:
            # In float64 these sums are exact, so every machine builds the same file.
            change = trained[f"{name}.up"].astype(float) @ trained[f"{name}.down"].astype(float)
            convolutions[name] = weight + change.reshape(weight.shape), bias + trained[f"{name}.shift"]
    return resnet18(graph, convolutions, layers=3)


def network(pretrained: Weights, trained: Weights) -> onnx.ModelProto:
    """It gives images by parts by components. `training/network.py` has the same steps in torch."""
    graph = Graph(dict(zip(trained["steps"].tolist(), trained["ranges"].tolist(), strict=True)))
    node = graph.node
    first, second, third = backbone(graph, pretrained, trained)
    halved = node("AveragePool", first, kernel_shape=[2, 2], strides=[2, 2])
    doubled = graph.same_range("Resize", third, "", np.array([1, 1, 2, 2], np.float32), mode="nearest")
    cells = node("Concat", halved, second, doubled, axis=1)

    hidden = graph.conv("hidden", cells, trained["hidden.weight"], trained["hidden.bias"], relu=False)
    placed = node("Relu", node("Add", hidden, trained["places"].astype(np.float32)))
    logits = graph.conv("parts", placed, trained["parts.weight"], trained["parts.bias"], relu=False)
    shares = node("Gather", node("Softmax", logits, axis=1), np.arange(1, 1 + PARTS), axis=1)

    shares, cells = (node("Reshape", each, np.array([0, 0, -1])) for each in (shares, cells))
    sums = node("MatMul", shares, node("Transpose", cells, perm=[0, 2, 1]))
    areas = node("Add", node("ReduceSum", shares, np.array([2])), np.float32(1e-3))
    roots = node("Sqrt", node("Add", node("Div", sums, areas), np.float32(0.01)))
    centred = node("Sub", roots, trained["mean"].astype(np.float32))
    return graph.model([node("MatMul", centred, trained["components"].astype(np.float32))])
