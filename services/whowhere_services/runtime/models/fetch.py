"""Downloads a model's pinned source, and puts the finished ONNX file in the models' folder."""

import pkgutil
from pathlib import Path

import onnx
import safetensors.numpy
from filelock import FileLock
from huggingface_hub import hf_hub_download

from whowhere.errors import UnavailableError
from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_services.runtime.models.registry import Model, Source, folder


def weights_of(source: Source) -> Weights:
    """Return the arrays in a source that is a safetensors or an ONNX file, by name."""
    if source.file.endswith(".onnx"):
        arrays = onnx.load_from_string(_content_of(source)).graph.initializer
        return {each.name: onnx.numpy_helper.to_array(each) for each in arrays}
    return safetensors.numpy.load(_content_of(source))


def fetch(model: Model) -> None:
    """Build or download the model's file, if it is missing.

    If several processes call this at once, one does the work and the others wait. The file appears whole.
    """
    if model.path.is_file():
        return
    folder().mkdir(parents=True, exist_ok=True)
    with FileLock(folder() / ".lock"):
        if model.path.is_file():
            return
        if model.builder is None:
            content = _content_of(model.source)
        else:
            content = pkgutil.resolve_name(model.builder)(weights_of(model.source)).SerializeToString()
        partial = model.path.with_suffix(".partial")
        partial.write_bytes(content)
        partial.replace(model.path)


def _content_of(source: Source) -> bytes:
    """Read the source's file from the models' folder, or else from the hub, and check its hash."""
    path = source.local_path
    if not path.exists():
        try:
            path = Path(hf_hub_download(source.repository, source.file, revision=source.revision))
        # The hub's client raises its own errors, and those of whichever HTTP library it uses.
        except Exception as error:
            raise UnavailableError(
                f"the Hugging Face hub did not give {source.repository} ({type(error).__name__}): save "
                f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{source.file} "
                f"as {path}, and run `whowhere models fetch`"
            ) from None
    return source.read_checked(path)
