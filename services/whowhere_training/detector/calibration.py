"""Calibrates the network's scores to probabilities, on frames that training has left out."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from whowhere.readings import SensorKind
from whowhere_services.detector.networks.architecture import OUTPUT, network
from whowhere_services.detector.networks.person_network import PersonNetwork
from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_services.runtime.models.registry import OnnxRuntime
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.evaluation.detection_metrics import match_boxes

# Boxes with lower log-odds are left out. They are so many that they would decide the fit, and so unlikely
# that their exact probability does not matter.
_MIN_FITTED_LOGIT = -2.5
# The fit needs at least this many correct boxes, and as many wrong ones.
_MIN_BOXES_PER_CLASS = 20


def calibrated(detr: Weights, trained: Weights, frames: Sequence[LabelledImages]) -> Weights | None:
    """Return the weights with Platt scaling folded into the last convolution.

    Platt scaling fits a logistic regression from each box's logit to whether the box is correct. The result
    is None if the frames give too few correct boxes, or too few wrong ones.
    """
    served = PersonNetwork(OnnxRuntime("cpu").open(network(detr, trained).SerializeToString()))
    logits, is_correct = match_boxes(
        [served.find(SensorKind.COLOR, each.images[SensorKind.COLOR]) for each in frames], frames
    )
    logits, is_correct = logits[logits > _MIN_FITTED_LOGIT], is_correct[logits > _MIN_FITTED_LOGIT]
    if min(is_correct.sum(), (~is_correct).sum()) < _MIN_BOXES_PER_CLASS:
        return None
    regression = LogisticRegression(C=100).fit(logits[:, None], is_correct)
    weight, bias = (trained[f"{OUTPUT}/{part}"].astype(np.float32) for part in ("weight", "bias"))
    weight[0] *= regression.coef_.item()
    bias[0] = regression.coef_.item() * bias[0] + regression.intercept_.item()
    return {**trained, f"{OUTPUT}/weight": weight, f"{OUTPUT}/bias": bias}
