"""Networks as the services see them: what each is made from, where its file lies, and how it is loaded."""

from __future__ import annotations

import hashlib
import importlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from whowhere.errors import UnavailableError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FOLDER_VARIABLE = "WHOWHERE_MODELS"
# Each of these has a module `models`, with `MODELS` and only light imports.
SERVICES_WITH_MODELS = ("detector", "identity")

Device = Literal["auto", "cpu"]
_PROVIDERS = {"auto": ("CUDAExecutionProvider", "CPUExecutionProvider"), "cpu": ("CPUExecutionProvider",)}


@dataclass(frozen=True)
class Source:
    """Pretrained weights: the file model.safetensors of a repository on the Hugging Face hub."""

    repository: str
    revision: str
    sha256: str
    licence: str

    @property
    def local_path(self) -> Path:
        """Where a user with no way to the hub puts the file."""
        return folder() / f"{self.repository.rpartition('/')[2]}.safetensors"


@dataclass(frozen=True)
class Model:
    name: str
    source: Source
    builder: str
    """`module:function`, from the source's arrays by name to an ONNX model. Services never import it."""
    ingredients: tuple[Path, ...] = ()
    """The shipped files that the builder reads."""
    version: int = 1
    """Raised when the builder's code changes what it makes."""

    @cached_property
    def digest(self) -> str:
        """Of all that decides the network, so a file built by another release is never taken for this one."""
        parts = [f"{self.source.sha256} {self.version}".encode(), *map(Path.read_bytes, self.ingredients)]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @property
    def path(self) -> Path:
        return folder() / f"{self.name}-{self.digest[:12]}.onnx"


def folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or cache / "whowhere").expanduser()


def models_of(service: str) -> tuple[Model, ...]:
    if service not in SERVICES_WITH_MODELS:
        return ()
    return tuple(importlib.import_module(f"whowhere_services.{service}.models").MODELS)


@dataclass(frozen=True)
class OnnxRuntime:
    """How networks are run."""

    device: Device = "auto"
    threads: int = 1

    def load(self, model: Model) -> InferenceSession:
        """It never downloads."""
        if not model.path.is_file():
            raise UnavailableError(
                f"the model {model.path} is missing: run `whowhere models fetch`, "
                f"or set {FOLDER_VARIABLE} to a folder that has it"
            )
        try:
            return self.open(model.path)
        except UnavailableError as error:
            raise UnavailableError(f"{error}; delete it, and run `whowhere models fetch`") from None

    def open(self, network: Path | bytes) -> InferenceSession:
        """Any ONNX file. Several threads may run the session."""
        # It would otherwise report to its makers, and keep an id for this device.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Failures are raised, and need not be printed too.
        options.log_severity_level = 4
        present = onnxruntime.get_available_providers()
        try:
            return onnxruntime.InferenceSession(
                network, options, [each for each in _PROVIDERS[self.device] if each in present]
            )
        # onnxruntime's errors share no narrower base.
        except Exception as error:
            what = network if isinstance(network, Path) else "the network"
            cause = str(error).partition("\n")[0]
            raise UnavailableError(f"{what} cannot be loaded as ONNX: {cause}") from None
