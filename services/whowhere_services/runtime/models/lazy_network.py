"""Loads a network on first need, so that a model that is fetched later needs no restart."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from whowhere_services.runtime.models.registry import Model, OnnxRuntime

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


class LazyNetwork:
    """Holds one model's session. Several threads may use it."""

    def __init__(self, runtime: OnnxRuntime, model: Model) -> None:
        self._runtime, self._model = runtime, model
        self._loading = threading.Lock()
        self._session: InferenceSession | None = None

    @property
    def is_ready(self) -> bool:
        """Say whether the network is loaded, or its file is there to load."""
        return self._session is not None or self._model.path.is_file()

    def session(self) -> InferenceSession:
        """Return the session, or raise UnavailableError if the model is missing."""
        with self._loading:
            self._session = self._session or self._runtime.load(self._model)
            return self._session
