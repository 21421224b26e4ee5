"""Describes a crop with a network that finds five body parts."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from whowhere.images import Rgb
from whowhere_services.common.vectors import unit
from whowhere_services.identity.models import BODY_PARTS, WEIGHTS
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.adapted_scorer import SampledGallery
from whowhere_services.identity.recognition.body_parts.preprocessing import COMPONENTS, PARTS, network_inputs
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Vectors, squared_norms
from whowhere_services.identity.recognition.metric import Metric
from whowhere_services.identity.recognition.network_descriptor import NetworkDescriptor
from whowhere_services.runtime.models.registry import OnnxRuntime

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# An embedding keeps this many principal components of each body part.
_EMBEDDING_COMPONENTS = 48
# This variance is added in every direction. It is part of the shipped metric and no tuning value, since every
# whitened distance in the configuration is measured with it.
_VARIANCE_FLOOR = 0.3


class BodyPartsDescriptor(NetworkDescriptor):
    """Describes a crop by 128 principal components for each of 5 body parts."""

    dimensions = PARTS * COMPONENTS

    def __init__(self, runtime: OnnxRuntime, config: RecognitionConfig) -> None:
        super().__init__(config)
        self.made_by = BODY_PARTS.name, BODY_PARTS.version, BODY_PARTS.digest
        self._runtime = runtime
        self._loading = threading.Lock()
        self._session: InferenceSession | None = None

    @property
    def is_ready(self) -> bool:
        """Say whether the network is loaded, or its file is there to load."""
        return self._session is not None or BODY_PARTS.path.is_file()

    def preload(self) -> None:
        """Load the network now, if its file is there. A damaged file raises UnavailableError."""
        if self.is_ready:
            self._network()

    def _network(self) -> "InferenceSession":
        """Load the network on first need, so that a model that is fetched later needs no restart."""
        with self._loading:
            self._session = self._session or self._runtime.load(BODY_PARTS)
            return self._session

    def describe(self, crop: Rgb) -> Vectors:
        """Return the crop's vector, of shape (640,), as the mean over its two network inputs."""
        (parts,) = self._network().run(None, {"pixels": network_inputs(crop)})
        return np.asarray(parts.mean(axis=0).ravel())

    def embedding(self, vector: Vectors) -> Vectors:
        """Reduce a vector to a unit vector of shape (240,) that no gallery affects.

        The API calls this a signature. The gateway uses it to compare crops with each other.
        """
        by_part = (vector @ self.metric.whitening).reshape(PARTS, -1)
        return unit(by_part[:, :_EMBEDDING_COMPONENTS].ravel())

    @cached_property
    def metric(self) -> Metric:
        with np.load(WEIGHTS / "metric.npz") as shipped:
            nuisances = shipped["nuisances"].astype(np.float32)
        return Metric(nuisances.T @ nuisances + _VARIANCE_FLOOR * np.eye(self.dimensions, dtype=np.float32))

    def threshold(self, gallery: SampledGallery) -> stranger_rule.Threshold:
        views = np.concatenate([outfit.views for outfit in gallery.outfits])
        squared_distances = squared_norms((views - gallery.centre) @ gallery.whitening)
        return stranger_rule.threshold_from_spread(
            log_spread=np.log(squared_distances.clip(1e-9)).mean() / 2,
            log_variance=np.log(squared_norms(gallery.deviations).mean().clip(1e-9)),
            has_one_outfit=gallery.outfit_count == 1,
            config=self._config.stranger_rule,
        )
