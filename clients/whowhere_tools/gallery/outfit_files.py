"""Writes and reads the files of `whowhere people export`.

A file is JSON lines: a header, one line for each outfit, and last the number of outfits.
"""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from google.protobuf import json_format

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.identity import Outfit
from whowhere_tools.output.file_kinds import EXPORT
from whowhere_tools.output.files import OutputFile

_HEADER = {"format": "whowhere-outfits", "version": 1}
_BATCH_BYTES = limits.MESSAGE_BYTES // 4
_BATCH_OUTFITS = 200


def write_outfits(path: Path, outfits: Iterable[Outfit]) -> int:
    """Write outfits to a new file that only its owner can read, and return how many there were."""
    count = 0
    with OutputFile(path, EXPORT).writing() as unfinished, unfinished.open("a", encoding="utf-8") as file:
        print(json.dumps(_HEADER), file=file)
        for outfit in outfits:
            fields = json_format.MessageToDict(outfit, preserving_proto_field_name=True)
            print(json.dumps(fields), file=file)
            count += 1
        print(json.dumps({"outfits": count}), file=file)
    return count


def _json_lines(path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    """Yield the line number and the JSON object of each line that is not empty."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            for number, line in enumerate(iter(partial(file.readline, limits.MESSAGE_BYTES), ""), 1):
                if line.strip():
                    yield number, {**json.loads(line)}
        except (ValueError, TypeError, RecursionError):
            raise InvalidInputError(
                f"{path} is damaged, or not from `whowhere people export`: it must be JSON lines in UTF-8"
            ) from None


def read_outfits(path: Path) -> list[Outfit]:
    """Return all outfits of an export. The whole file is checked, so a damaged one imports nothing."""
    objects = _json_lines(path)
    outfits: list[Outfit] = []
    if next(objects, (0, None))[1] != _HEADER:
        raise InvalidInputError(f"{path} is not from `whowhere people export`, or is from a newer whowhere")
    for number, fields in objects:
        if "outfits" in fields:
            if fields["outfits"] == len(outfits) and not any(objects):
                return outfits
            break
        try:
            outfits.append(json_format.ParseDict(fields, Outfit()))
            limits.exact_name(outfits[-1].name, "the name")
        except (json_format.ParseError, InvalidInputError) as error:
            raise InvalidInputError(f"{path}, line {number}: {str(error).splitlines()[0][:200]}") from None
    raise InvalidInputError(f'{path} is cut short or changed: it must end with {{"outfits": {len(outfits)}}}')


def outfit_batches(outfits: Iterable[Outfit]) -> Iterator[list[Outfit]]:
    """Yield the outfits in batches that each stay within the limits of one call."""
    batch: list[Outfit] = []
    size = 0
    for outfit in outfits:
        batch.append(outfit)
        size += outfit.ByteSize()
        if size > _BATCH_BYTES or len(batch) == _BATCH_OUTFITS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
