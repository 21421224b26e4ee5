"""Builds tiny ONNX networks that have the outputs of YOLO models."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# On this image, a network from `yolo_file` gives its output unchanged.
RED = np.full((480, 640, 3), (255, 0, 0), "u1")


def yolo_file(output, shape=(1, 3, 320, 320), pixel=(0, 160, 160), full=1, constant=0):
    """Return a network that gives `constant` plus `output` times one value of its input, over `full`.

    `pixel` is that value's channel, row and column. By default it is the red of the middle pixel, in RGB.
    """
    constants = {
        "answer": np.float32([output]) / np.float32(full),
        "pixel": np.int64([[0, *pixel]]),
        "constant": np.float32(constant),
    }
    graph = helper.make_graph(
        [
            helper.make_node("GatherND", ["images", "pixel"], ["red"]),
            helper.make_node("Mul", ["answer", "red"], ["product"]),
            helper.make_node("Add", ["product", "constant"], ["output0"]),
        ],
        "yolo",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def yolox_file(output, shape=(1, 3, 320, 320)):
    """Return a network that gives `output` if its input's top left pixel is red, in BGR from 0 to 255.

    Only its scores depend on that pixel.
    """
    boxes = output * (np.arange(output.shape[1]) < 4)
    return yolo_file(output - boxes, shape, pixel=(2, 0, 0), full=255, constant=boxes)


def padded(rows, count):
    return np.pad(rows, ((0, count - len(rows)), (0, 0)))


# Each output holds a person and something of another class. The first two also hold a weaker box on the
# person.
YOLO_FORMS = {
    "v8": padded(
        [(100, 160, 40, 120, 0.9, 0), (110, 160, 40, 120, 0.6, 0), (250, 160, 40, 40, 0, 1)], 2100
    ).T,
    "v5": padded(
        [(100, 160, 40, 120, 0.9, 1, 0), (110, 160, 40, 120, 1, 0.6, 0), (250, 160, 40, 40, 1, 0, 1)], 6300
    ),
    "v10": padded([(80, 100, 120, 220, 0.9, 0), (230, 140, 270, 180, 1, 1)], 300),
}
