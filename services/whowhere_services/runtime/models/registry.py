"""Describes what each network is made from and where its file lies, and loads it with onnxruntime."""

from __future__ import annotations

import hashlib
import importlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from whowhere.errors import InvalidInputError, UnavailableError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FOLDER_VARIABLE = "WHOWHERE_MODELS"
# Each of these has a module `models`, with `MODELS` and only light imports.
SERVICES_WITH_MODELS = ("detector", "identity")
_WEIGHTS_FILE = "model.safetensors"

Device = Literal["auto", "cpu"]
_PROVIDERS = {"auto": ("CUDAExecutionProvider", "CPUExecutionProvider"), "cpu": ("CPUExecutionProvider",)}


@dataclass(frozen=True)
class Source:
    """Pins one file of a repository on the Hugging Face hub: pretrained weights, or a whole ONNX network."""

    repository: str
    revision: str
    sha256: str
    licence: str
    file: str = _WEIGHTS_FILE
    """The file's path in the repository."""

    @property
    def local_path(self) -> Path:
        """Return the place in the models' folder where a user who cannot reach the hub puts the file."""
        if self.file == _WEIGHTS_FILE:
            # Nearly every repository has a file of this name, so the repository's name is used instead.
            return folder() / f"{self.repository.rpartition('/')[2]}.safetensors"
        return folder() / Path(self.file).name

    def read_checked(self, path: Path) -> bytes:
        """Return the content of a copy of the file, after checking it against the pinned hash."""
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InvalidInputError(
                f"{path} is not {self.file} of {self.repository}, whose SHA-256 is {self.sha256}: delete it"
            )
        return content


@dataclass(frozen=True)
class Model:
    """Describes one ONNX network, which is either built from its source or is the source's file itself."""

    name: str
    source: Source
    builder: str | None = None
    """Names a `module:function` that turns the source's arrays into an ONNX model. No service imports it.

    With no builder, the source is a ready-made ONNX file, which is used as it is.
    """
    ingredients: tuple[Path, ...] = ()
    """The builder also reads these files, which ship in the package."""
    version: int = 1
    """Raise this when a change to the builder's code changes the network."""
    is_for_faces: bool = False
    """Faces are biometric data, so such a model is downloaded only when a user asks for faces."""

    @cached_property
    def digest(self) -> str:
        """Return a SHA-256 of everything that decides the network, which identifies it across releases."""
        if self.builder is None:
            return self.source.sha256
        parts = [f"{self.source.sha256} {self.version}".encode(), *map(Path.read_bytes, self.ingredients)]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @property
    def path(self) -> Path:
        """Return the file that a service loads. A ready-made file keeps its own name."""
        if self.builder is None:
            return self.source.local_path
        return folder() / f"{self.name}-{self.digest[:12]}.onnx"

    @property
    def fetch_command(self) -> str:
        return "whowhere models fetch --faces" if self.is_for_faces else "whowhere models fetch"

    def checked_path(self) -> Path:
        """Return `path`, or raise UnavailableError if the right file is not there."""
        if not self.path.is_file():
            raise UnavailableError(
                f"the model {self.path} is missing: run `{self.fetch_command}`, "
                f"or set {FOLDER_VARIABLE} to a folder that has it"
            )
        if self.builder is None:
            # A user may have put this file here, and its name does not say which version it is.
            try:
                self.source.read_checked(self.path)
            except InvalidInputError as error:
                raise UnavailableError(f"{error}, and run `{self.fetch_command}`") from None
        return self.path


def folder() -> Path:
    """Return the models' folder, which is $WHOWHERE_MODELS or else `whowhere` in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or cache / "whowhere").expanduser()


def models_of(service: str, *, with_faces: bool = False) -> tuple[Model, ...]:
    """Return the models that the named service loads.

    Without `with_faces`, those for faces are left out unless they or their sources are in the folder already.
    """
    if service not in SERVICES_WITH_MODELS:
        return ()
    return tuple(
        model
        for model in importlib.import_module(f"whowhere_services.{service}.models").MODELS
        if with_faces or not model.is_for_faces or model.path.is_file() or model.source.local_path.is_file()
    )


@dataclass(frozen=True)
class OnnxRuntime:
    """Opens ONNX networks on a device, with a number of threads for each run."""

    device: Device = "auto"
    threads: int = 1

    def load(self, model: Model) -> InferenceSession:
        """Open a model's file from the models' folder. This never downloads anything."""
        path = model.checked_path()
        try:
            return self.open(path)
        except UnavailableError as error:
            raise UnavailableError(f"{error}; delete it, and run `{model.fetch_command}`") from None

    def open(self, network: Path | bytes) -> InferenceSession:
        """Open any ONNX network. Several threads may run the session."""
        # onnxruntime would otherwise report to its makers, and keep an id for this device.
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
        # onnxruntime's errors share no narrower base class.
        except Exception as error:
            what = network if isinstance(network, Path) else "the network"
            cause = str(error).partition("\n")[0]
            raise UnavailableError(f"{what} cannot be loaded as ONNX: {cause}") from None
