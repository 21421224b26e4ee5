"""Checks a user's YAML file against a model, and reports a mistake with its line."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from whowhere.errors import InvalidInputError
from whowhere_services.runtime.yaml_files import Model, read_bytes, read_mapping

Keys = Sequence[str | int]
"""These lead from the top of a file to one value: a key for each mapping, and an index for each list."""

# These replace the messages of pydantic's that name Python's types.
_CAUSES = {
    "extra_forbidden": "there is no such key",
    "model_type": "this must hold lines of the form `name: value`",
    "dict_type": "this must hold lines of the form `name: value`",
    "tuple_type": "this must be a list, such as [1.5, 2]",
}


def read_model(model: type[Model], path: Path, *, keeps_text: bool = False) -> Model:
    """Read a file as a model. An error names the file, the line and the key of the first mistake.

    With `keeps_text`, the model gets each value as written, so that a room called 007 does not become 7.
    """
    data = read_bytes(path)
    content = read_mapping(path, data)
    try:
        return model.model_validate(YAML(typ="base").load(data) if keeps_text else content)
    except ValidationError as error:
        # A misspelt key also leaves one missing, but it is the misspelt one that has a line.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        cause = _CAUSES.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise mistake(path, first["loc"], cause, data) from None


def mistake(path: Path, keys: Keys, cause: str, data: bytes | None = None) -> InvalidInputError:
    """Return the error for a wrong value. For a missing one, the line is that of what should hold it."""
    node, line = YAML(typ="safe", pure=True).compose(read_bytes(path) if data is None else data), 0
    for key in keys:
        children = {}
        if isinstance(node, MappingNode):
            children = {str(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        if str(key) not in children:
            break
        start, node = children[str(key)]
        line = start.start_mark.line
    names = [key for key in keys if isinstance(key, str)]
    return InvalidInputError(": ".join([str(path), f"line {line + 1}", *names, cause]))
