"""Which files make up a bag."""

import re
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from whowhere.errors import InvalidInputError

METADATA = "metadata.yaml"
_ENDING = r"\.(bag|bag\.active|(mcap|db3)(\.zstd)?)$"


def has_bag_name(path: Path) -> bool:
    return bool(re.search(_ENDING, path.name, re.IGNORECASE)) or path.name == METADATA


def files_of(path: Path) -> list[Path]:
    """Those that the metadata lists may be missing."""
    if not (path.is_dir() or path.name == METADATA):
        return [path]
    folder = path if path.is_dir() else path.parent
    # The recorder writes this file last, so after a crash it is missing or empty.
    with suppress(OSError, YAMLError, LookupError, TypeError):
        names = YAML(typ="safe").load(folder / METADATA)["rosbag2_bagfile_information"]["relative_file_paths"]
        listed = [folder / Path(name).name for name in names]
        if any(file.exists() for file in listed):
            return listed
    files = sorted(file for file in folder.glob("[!.]*") if has_bag_name(file) and file.name != METADATA)
    if not files:
        raise InvalidInputError(f"{folder} cannot be read as a bag: it holds no .mcap, .db3 or .bag file")
    # A split bag's files are numbered; ROS 1 also puts the time before the number.
    if len({re.sub(r"[-\d]*_\d+" + _ENDING, "", file.name) for file in files}) > 1:
        names = ", ".join(file.name for file in files)
        raise InvalidInputError(f"{folder} cannot be read as a bag: it holds several, so choose one: {names}")
    return files
