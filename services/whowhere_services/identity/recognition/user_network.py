"""Describes a crop with the user's own re-identification network, which `identity.network` names."""

import hashlib
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.images import Rgb
from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.adapted_scorer import SampledGallery
from whowhere_services.identity.recognition.body_parts.preprocessing import resized
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Vectors
from whowhere_services.identity.recognition.metric import Metric
from whowhere_services.identity.recognition.network_descriptor import NetworkDescriptor
from whowhere_services.runtime.models.imagenet import DEVIATION, MEAN
from whowhere_services.runtime.models.registry import OnnxRuntime

NAME = "network"
_MAX_DIMENSIONS = 2048
# A network that takes any size gets the usual one, in rows and columns.
_USUAL_SIZE = 256, 128
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
# Vectors are scaled to this length, at which the configuration's distances hold.
_LENGTH = 15
_TRIAL_FIGURES = 12
# A network that finds differently dressed figures more alike than this cannot tell people apart.
_MAX_TRIAL_COSINE = 0.98


class UserNetworkDescriptor(NetworkDescriptor):
    """Runs an ONNX file that maps RGB images, normalised as for ImageNet, to one embedding each."""

    def __init__(self, path: Path, runtime: OnnxRuntime, config: RecognitionConfig) -> None:
        """Load the network, and try it on drawn figures. An unfit file raises InvalidInputError."""
        super().__init__(config)
        self._path = path
        try:
            self._session = runtime.open(path)
        except UnavailableError as error:
            raise InvalidInputError(f"identity.network: {error}") from None
        self.made_by = NAME, 1, hashlib.sha256(path.read_bytes()).hexdigest()

        inputs = self._session.get_inputs()
        shape = [each if isinstance(each, int) and each > 0 else None for each in inputs[0].shape]
        if (
            len(inputs) != 1
            or len(shape) != 4
            or shape[1] not in (3, None)
            or inputs[0].type not in _INPUT_TYPES
        ):
            raise self._unfit("its one input must hold floats of shape (images, 3, rows, columns)")
        self._input, self._type = inputs[0].name, _INPUT_TYPES[inputs[0].type]
        self._shape = shape[0] or 1, 3, shape[2] or _USUAL_SIZE[0], shape[3] or _USUAL_SIZE[1]

        trials = np.array([self.describe(figure) for figure in _drawn_figures()]) / _LENGTH
        self.dimensions = trials.shape[1]
        cosine = float((trials @ trials.T)[np.triu_indices(len(trials), 1)].mean())
        if cosine > _MAX_TRIAL_COSINE:
            raise self._unfit("it gives nearly the same vector for different people")
        # With one person enrolled, the centre lies halfway to them. This is a stranger's cosine from there.
        self._mean_with_one_person = (cosine - 0.5) / (1.25 - cosine) ** 0.5

    def describe(self, crop: Rgb) -> Vectors:
        rows, columns = self._shape[2:]
        levels = resized(crop, columns, rows) / np.float32(255)
        image = (levels - np.array(MEAN, np.float32)) / np.array(DEVIATION, np.float32)
        # Some exports take only a batch of a fixed size.
        batch = np.broadcast_to(image.transpose(2, 0, 1), self._shape).astype(self._type, order="C")
        output = np.asarray(self._session.run(None, {self._input: batch})[0], np.float32)
        if output.ndim < 2 or output[0].squeeze().ndim != 1 or output[0].size > _MAX_DIMENSIONS:
            raise self._unfit(
                f"its first output has shape {output.shape}, and not (images, up to {_MAX_DIMENSIONS})"
            )
        if not np.isfinite(output).all():
            raise self._unfit("it gives numbers that are not finite")
        return _LENGTH * unit(output[0].ravel())

    @cached_property
    def metric(self) -> Metric:
        return Metric.euclidean(self.dimensions)

    def threshold(self, gallery: SampledGallery) -> stranger_rule.Threshold:
        return stranger_rule.threshold_from_impostors(
            gallery.impostor_similarities(),
            gallery.people_count,
            self._mean_with_one_person,
            self._config.stranger_rule,
        )

    def _unfit(self, cause: str) -> InvalidInputError:
        return InvalidInputError(
            f"identity.network: {self._path} is not a re-identification network: {cause}"
        )


def _drawn_figures() -> list[Rgb]:
    """Draw plain figures in different clothes, always the same ones."""
    rng, figures = np.random.RandomState(0), []
    for _ in range(_TRIAL_FIGURES):
        wall, head, top, trousers = rng.randint(20, 220, (4, 3))
        figure = np.full((128, 64, 3), wall, np.float32)
        figure[4:22, 25:39], figure[22:68, 12:52] = head, top
        figure[68:124, 17:30] = figure[68:124, 34:47] = trousers
        grainy = (figure + rng.normal(0, 12, (128, 64, 1))).clip(0, 255).astype(np.uint8)
        figures.append(np.asarray(cv2.GaussianBlur(grainy, (5, 5), 0), np.uint8))
    return figures
