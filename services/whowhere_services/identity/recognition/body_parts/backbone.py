"""Builds the ResNet-18 backbone of the default descriptor as ONNX nodes."""

from whowhere_services.runtime.models.imagenet import DEVIATION, MEAN
from whowhere_services.runtime.models.onnx_graph import Graph
from whowhere_services.runtime.models.resnet import Convolutions


def resnet18(graph: Graph, convolutions: Convolutions, layers: int = 4) -> list[str]:
    """Add the first `layers` of ResNet-18's four layers to the graph, and return the output of each.

    The four have strides of 4, 8, 16 and 32 pixels, and 64, 128, 256 and 512 channels.
    """

    def conv(name: str, x: str, stride: int = 1, relu: bool = True) -> str:
        return graph.conv(name, x, *convolutions[name], stride, relu)

    def block(name: str, x: str, stride: int = 1) -> str:
        y = conv(f"{name}.conv2", conv(f"{name}.conv1", x, stride), relu=False)
        return graph.add(name, x if stride == 1 else conv(f"{name}.downsample.0", x, stride, relu=False), y)

    x = graph.conv_on_blocks("conv1", graph.normalised_blocks(MEAN, DEVIATION), *convolutions["conv1"])
    x = graph.same_range("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    outputs = []
    for layer in range(1, layers + 1):
        x = block(f"layer{layer}.1", block(f"layer{layer}.0", x, stride=1 if layer == 1 else 2))
        outputs.append(x)
    return outputs
