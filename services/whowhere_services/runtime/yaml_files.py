"""Reads the YAML files that users write. A key that is given twice is an error."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from whowhere import limits
from whowhere.errors import InvalidInputError

Model = TypeVar("Model", bound=BaseModel)

# A file of more than this many bytes is refused before it is read.
_MAX_FILE_BYTES = 2**20


def read_bytes(path: Path) -> bytes:
    """Return the content of a small file. One that is too large or unreadable raises `InvalidInputError`."""
    try:
        limits.at_most(_MAX_FILE_BYTES, path.stat().st_size, f"bytes in {path}")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None


def read_mapping(path: Path, data: bytes | None = None) -> dict[Any, Any]:
    """Read a file whose top level is a mapping. `data` is its content, if the caller has read that."""
    try:
        content = YAML(typ="safe", pure=True).load(read_bytes(path) if data is None else data)
    except MarkedYAMLError as error:
        problem = " ".join(str(error.problem).split())[:200]
        raise InvalidInputError(f"{path}: line {error.problem_mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError, RecursionError):
        raise InvalidInputError(f"{path} is not YAML in UTF-8") from None
    if not isinstance(content, dict):
        raise InvalidInputError(f"{path} must hold lines of the form `name: value`")
    return content


def validated(model: type[Model], given: Any, where: str) -> Model:
    """Check what was read against a model. The error names `where` and the first wrong key."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidInputError(": ".join([where, *map(str, first["loc"]), cause])) from None
