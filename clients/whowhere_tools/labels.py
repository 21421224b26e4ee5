"""Label files: who stood where, and when."""

import csv
import io
import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError

# A stamp in exponent form with fewer digits has lost milliseconds, as happens in a spreadsheet.
_COARSEST_EXPONENT = 6


class Label(NamedTuple):
    """`x` and `y` are metres in the frame that a replay of the recording reports."""

    stamp_ns: int
    person: str
    x: float
    y: float


def read_labels(path: Path) -> list[Label]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        labels = [_label(cells, f"line {line}") for line, cells in _rows(text)]
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (InvalidInputError, csv.Error) as error:
        raise InvalidInputError(f"{path}: {error}") from None
    if not labels:
        raise InvalidInputError(f"{path} has no rows below its header")
    spellings: dict[str, str] = {}
    for label in labels:
        other = spellings.setdefault(label.person.casefold(), label.person)
        if other != label.person:
            raise InvalidInputError(
                f"{path} has both {other!r} and {label.person!r}; give each person one spelling"
            )
    return labels


def _heading(cell: str) -> str:
    return "_".join(cell.casefold().replace("-", " ").split())


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The four cells of each row below the header, under whichever separator shows a header."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        headings = (list(map(_heading, row)) for row in reader)
        header = next((row for row in headings if set(row) >= set(Label._fields)), None)
        if header:
            break
    else:
        raise InvalidInputError(f"no line names the columns {', '.join(Label._fields)}")
    if repeated := [name for name in Label._fields if header.count(name) > 1]:
        raise InvalidInputError(f"two columns are called {repeated[0]}")
    for row in reader:
        cells = [cell.strip() for cell in row] + [""] * len(header)
        if any(cells[len(header) :]):
            raise InvalidInputError(f"line {reader.line_num} has more cells than the header")
        if any(cells) and list(map(_heading, row)) != header:
            yield reader.line_num, [cells[header.index(name)] for name in Label._fields]


def _label(cells: list[str], line: str) -> Label:
    stamp_ns, x, y = (_number(cells[index], f"{line}: {Label._fields[index]}") for index in (0, 2, 3))
    exponent = int(stamp_ns.as_tuple().exponent)
    if exponent > _COARSEST_EXPONENT:
        raise InvalidInputError(f"{line}: stamp_ns {cells[0]} has lost digits; format that column as text")
    if stamp_ns != int(stamp_ns):
        raise InvalidInputError(f"{line}: stamp_ns {cells[0]} is not whole nanoseconds")
    return Label(int(stamp_ns), limits.checked_name(cells[1], f"{line}: person"), float(x), float(y))


def _number(cell: str, what: str) -> Decimal:
    try:
        # Nobody stands a thousand metres away, so a comma is a decimal comma.
        number = Decimal(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        if math.isfinite(number):
            return number
    except (InvalidOperation, ValueError):
        pass
    raise InvalidInputError(f"{what} is {cell[:40]!r}, not a plain number")
