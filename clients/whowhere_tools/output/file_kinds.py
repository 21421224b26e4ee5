"""Lists the kinds of file that commands write, and recognises an earlier output of each kind."""

import io
import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.PngImagePlugin

from whowhere_tools.output.files import FileKind

# Nothing in a picture or a video shows which program wrote it, so whowhere adds this mark to its own.
_MARK = "drawn by whowhere"
VIDEO_MARK = (8 + len(_MARK)).to_bytes(4, "big") + b"free" + _MARK.encode()
"""These bytes end each video. In MP4 they form a `free` box, which players skip."""

_MAX_LINE_BYTES = 2**20


def marked_picture(picture: PIL.Image.Image, path: Path) -> bytes:
    """Encode a picture as PNG, or as JPEG if the path's suffix asks for that, with whowhere's mark."""
    file = io.BytesIO()
    if path.suffix.lower() in (".jpg", ".jpeg"):
        picture.save(file, "JPEG", comment=_MARK)
    else:
        texts = PIL.PngImagePlugin.PngInfo()
        texts.add_text("comment", _MARK)
        picture.save(file, "PNG", pnginfo=texts, compress_level=1)
    return file.getvalue()


def _is_marked_picture(path: Path) -> bool:
    with PIL.Image.open(path) as picture:
        return picture.info.get("comment") in (_MARK, _MARK.encode())


def _is_marked_video(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-len(VIDEO_MARK), os.SEEK_END)
        return file.read() == VIDEO_MARK


def _holds_result_lines(path: Path) -> bool:
    with path.open("rb") as file:
        return {"stamp_ns", "frame", "people", "blind"} <= set(json.loads(file.readline(_MAX_LINE_BYTES)))


def _is_result_bag(path: Path) -> bool:
    from whowhere_tools.ros.bag.writer import holds_results

    return holds_results(path)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Multiclassifier: " in file.read(300)


def _is_multiclassifier(path: Path) -> bool:
    from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier

    return bool(Multiclassifier.load(path))


def _is_detector_network(path: Path) -> bool:
    import onnx

    return onnx.load(path, load_external_data=False).graph.name == "whowhere"


def _is_detector_weights(path: Path) -> bool:
    import safetensors

    with safetensors.safe_open(path, "numpy") as file:
        return {"cells/weight", "mix16/weight"} <= set(file.keys())


def _has_arrays(*names: str) -> Callable[[Path], bool]:
    """Return a test of whether a .npz file holds arrays of all these names."""

    def has_them(path: Path) -> bool:
        with np.load(path) as file:
            return set(names) <= set(file.files)

    return has_them


RESULT_LINES = FileKind("a file of whowhere's results", _holds_result_lines)
RESULT_BAG = FileKind("a bag of whowhere's results", _is_result_bag)
VIDEO = FileKind("a video that whowhere drew", _is_marked_video)
PICTURE = FileKind("a picture that whowhere drew", _is_marked_picture)
# An earlier export may be the last copy of somebody's outfits, so it is never replaced.
EXPORT = FileKind("an empty file, which is all that an export replaces", lambda _: False)
LASER_WEIGHTS = FileKind("a file from `whowhere train laser`", _has_arrays("calibration", "weights0"))
IDENTITY_NETWORK = FileKind("a file from `whowhere train identity`", _has_arrays("components", "ranges"))
IDENTITY_METRIC = FileKind("a file from `whowhere train identity`", _has_arrays("nuisances"))
DETECTOR_NETWORK = FileKind("a network from `whowhere train detector`", _is_detector_network)
DETECTOR_WEIGHTS = FileKind("a file from `whowhere train detector`", _is_detector_weights)
MULTICLASSIFIER = FileKind("a model from `whowhere train multiclassifier`", _is_multiclassifier)
MULTICLASSIFIER_REPORT = FileKind("a report from `whowhere train multiclassifier`", _is_report)
