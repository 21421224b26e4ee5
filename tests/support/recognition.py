"""Holds what the tests of recognition share."""

import onnx
import PIL.Image
from onnx import TensorProto, helper

from support.helpers import dressed
from whowhere_services.identity.recognition import Recogniser
from whowhere_tools.operations.fetch_models import prepare

_TOPS = {
    "green": (40, 170, 70),
    "blue $x^$ 李": (40, 80, 200),
    "yellow": (220, 200, 40),
    "red": (200, 30, 30),
}
# The second camera swaps these two, so no method can be right about them there.
_SWAPPED = {"yellow": "red", "red": "yellow"}


def default_recogniser():
    """Return a recogniser with the default method, whose model has been fetched."""
    assert prepare(["identity"], print) == {}
    return Recogniser()


def learned(recogniser, crops, outfits=()):
    return recogniser.learn(recogniser.describe(crops), outfits)


def names(recogniser, people, crops):
    return [answer.name for answer in recogniser.matcher(people).identify(crops)]


def write_labelled_crops(folder):
    """Write six crops of four people on two cameras, with an index, and return the folder."""
    rows = ["File;Person;Camera;Frame;Split;Visible"]
    for person in _TOPS:
        for camera in "ab":
            for frame in reversed(range(6)):
                top = _TOPS[_SWAPPED.get(person, person) if camera == "b" else person]
                PIL.Image.fromarray(dressed(top, (70, 80, 100), len(rows))).save(folder / f"{len(rows)}.png")
                rows.append(f"{len(rows)}.png;{person};{camera};{frame};test;1,0")
    rows += ["missing.png;green;a;7;test;0,3", "missing.png;green;a;8;train;1"]
    (folder / "index.csv").write_text("\n".join(rows), "utf-8-sig")
    return folder


def saved_network(
    path, shape=("images", 3, 64, 32), last="Flatten", stripes=8, kind=TensorProto.FLOAT, **attributes
):
    """Save a network whose embedding is the mean colour of each horizontal stripe."""
    window = [64 // stripes, 32]
    nodes = [
        helper.make_node("AveragePool", ["images"], ["stripes"], kernel_shape=window, strides=window),
        helper.make_node("Flatten", ["stripes"], ["flat"]),
        helper.make_node(last, ["stripes" if last == "Identity" else "flat"], ["embedding"], **attributes),
    ]
    ends = [
        helper.make_tensor_value_info(*each) for each in (("images", kind, shape), ("embedding", kind, None))
    ]
    graph = helper.make_graph(nodes, "stripes", ends[:1], ends[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
