"""Builds the default descriptor's ONNX network from the pretrained backbone and the shipped weights."""

import numpy as np
import onnx

from whowhere_services.identity.models import BODY_PARTS
from whowhere_services.identity.recognition.body_parts.backbone import resnet18
from whowhere_services.identity.recognition.body_parts.preprocessing import PARTS
from whowhere_services.runtime.models.onnx_graph import Graph, Weights
from whowhere_services.runtime.models.resnet import folded


def build(pretrained: Weights) -> onnx.ModelProto:
    """Return the network that the service loads. This is the builder of `BODY_PARTS`."""
    with np.load(BODY_PARTS.ingredients[0]) as trained:
        return network(pretrained, dict(trained))


def backbone(graph: Graph, pretrained: Weights, trained: Weights) -> list[str]:
    """Add the backbone with its trained low-rank changes, and return the outputs of its three layers."""
    convolutions = dict(folded(pretrained))
    for name, (weight, bias) in convolutions.items():
        if f"{name}.up" in trained:
            # In float64 these sums are exact, so every machine builds the same file.
            change = trained[f"{name}.up"].astype(float) @ trained[f"{name}.down"].astype(float)
            convolutions[name] = weight + change.reshape(weight.shape), bias + trained[f"{name}.shift"]
    return resnet18(graph, convolutions, layers=3)


def network(pretrained: Weights, trained: Weights) -> onnx.ModelProto:
    """Return the network, which maps images (n, 128, 64, 3) to features (n, parts, components).

    `trained` holds the arrays of network.npz. `whowhere_training/reid/network.py` has the same steps in
    PyTorch, up to the projection, and a test compares the two.
    """
    graph = Graph(dict(zip(trained["steps"].tolist(), trained["ranges"].tolist(), strict=True)))
    node = graph.node
    # The three layers are brought to one grid of cells, each of 8x8 pixels.
    first, second, third = backbone(graph, pretrained, trained)
    halved = node("AveragePool", first, kernel_shape=[2, 2], strides=[2, 2])
    # With these modes, onnxruntime takes its fast path for doubling.
    modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    doubled = graph.same_range("Resize", third, "", np.array([1, 1, 2, 2], np.float32), **modes)
    cells = node("Concat", halved, second, doubled, axis=1)

    # A small head gives each cell its share in the background and in each part. "places" is a learned
    # embedding of the cell's position.
    hidden = graph.conv("hidden", cells, trained["hidden.weight"], trained["hidden.bias"], relu=False)
    placed = node("Relu", node("Add", hidden, trained["places"].astype(np.float32)))
    logits = graph.conv("parts", placed, trained["parts.weight"], trained["parts.bias"], relu=False)
    shares = node("Gather", node("Softmax", logits, axis=1), np.arange(1, 1 + PARTS), axis=1)

    # Each part gets the square root of the weighted mean of its cells, projected on principal components.
    shares, cells = (node("Reshape", each, np.array([0, 0, -1])) for each in (shares, cells))
    sums = node("MatMul", shares, node("Transpose", cells, perm=[0, 2, 1]))
    areas = node("Add", node("ReduceSum", shares, np.array([2])), np.float32(1e-3))
    roots = node("Sqrt", node("Add", node("Div", sums, areas), np.float32(0.01)))
    centred = node("Sub", roots, trained["mean"].astype(np.float32))
    return graph.model([node("MatMul", centred, trained["components"].astype(np.float32))])
