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
from whowhere_training.evaluation.detection_metrics import outcomes

# Lower down, boxes are so many that they would decide the fit, and so wrong that nobody asks.
_WEAKEST_LOGIT = -2.5
_LEAST_OF_EACH = 20


def calibrated(detr: Weights, trained: Weights, frames: Sequence[LabelledImages]) -> Weights | None:
    """Platt's scaling, folded into the last convolution. None if too few boxes are right, or wrong."""
    served = PersonNetwork(OnnxRuntime("cpu").open(network(detr, trained).SerializeToString()))
    logits, right = outcomes(
        [served.find(SensorKind.COLOR, each.images[SensorKind.COLOR]) for each in frames], frames
    )
    logits, right = logits[logits > _WEAKEST_LOGIT], right[logits > _WEAKEST_LOGIT]
    if min(right.sum(), (~right).sum()) < _LEAST_OF_EACH:
        return None
    line = LogisticRegression(C=100).fit(logits[:, None], right)
    weight, bias = (trained[f"{OUTPUT}/{part}"].astype(np.float32) for part in ("weight", "bias"))
    weight[0] *= line.coef_.item()
    bias[0] = line.coef_.item() * bias[0] + line.intercept_.item()
    return {**trained, f"{OUTPUT}/weight": weight, f"{OUTPUT}/bias": bias}
