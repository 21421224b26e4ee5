"""Makes the network's scores probabilities, on frames that it did not learn from."""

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

# Lower down, boxes are so many that they would decide the fit, and so wrong that nobody asks.
_MIN_FITTED_LOGIT = -2.5
_MIN_BOXES_PER_CLASS = 20


def calibrated(detr: Weights, trained: Weights, frames: Sequence[LabelledImages]) -> Weights | None:
    """Platt's scaling, folded into the last convolution. None if too few boxes are right, or wrong."""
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
