"""From pinned weights to a built file, once."""

import hashlib
import pkgutil
from pathlib import Path

import safetensors.numpy
from filelock import FileLock
from huggingface_hub import hf_hub_download

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_services.runtime.models.registry import Model, Source, folder

_FILE = "model.safetensors"


def weights_of(source: Source) -> Weights:
    """From the user's own copy, or else from the hub."""
    path = source.local_path
    if not path.exists():
        try:
            path = Path(hf_hub_download(source.repository, _FILE, revision=source.revision))
        # The hub's client raises its own errors, and those of whichever HTTP library it uses.
        except Exception as error:
            raise UnavailableError(
                f"the Hugging Face hub did not give {source.repository} ({type(error).__name__}): save "
                f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{_FILE} as {path}, "
                "and run `whowhere models fetch`"
            ) from None
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != source.sha256:
        raise InvalidInputError(
            f"{path} is not {_FILE} of {source.repository}, whose SHA-256 is {source.sha256}: delete it"
        )
    return safetensors.numpy.load(content)


def fetch(model: Model) -> None:
    """Of several processes, one builds and the others wait. No reader sees half a file."""
    if model.path.is_file():
        return
    folder().mkdir(parents=True, exist_ok=True)
    with FileLock(folder() / ".lock"):
        if not model.path.is_file():
            network = pkgutil.resolve_name(model.builder)(weights_of(model.source))
            partial = model.path.with_suffix(".partial")
            partial.write_bytes(network.SerializeToString())
            partial.replace(model.path)
