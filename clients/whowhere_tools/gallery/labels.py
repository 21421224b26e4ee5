"""Label files: who stood where, and when."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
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


def read_rows(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells, by column. An optional column that is absent gives ""."""
    try:
        rows = list(_rows(path.read_text(encoding="utf-8-sig"), required, optional))
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (InvalidInputError, csv.Error) as error:
        raise InvalidInputError(f"{path}: {error}") from None
    if not rows:
        raise InvalidInputError(f"{path} has no rows below its header")
    return rows


def read_labels(path: Path) -> list[Label]:
    labels = [_label(cells, f"{path}: line {line}") for line, cells in read_rows(path, Label._fields)]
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


def _rows(
    text: str, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Under whichever separator shows a header."""
    columns = (*required, *optional)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        headings = (list(map(_heading, row)) for row in reader)
        header = next((row for row in headings if set(row) >= set(required)), None)
        if header:
            break
    else:
        raise InvalidInputError(f"no line names the columns {', '.join(required)}")
    if repeated := [name for name in columns if header.count(name) > 1]:
        raise InvalidInputError(f"two columns are called {repeated[0]}")
    for row in reader:
        cells = [cell.strip() for cell in row] + [""] * len(header)
        if any(cells[len(header) :]):
            raise InvalidInputError(f"line {reader.line_num} has more cells than the header")
        if any(cells) and list(map(_heading, row)) != header:
            named = dict(zip(header, cells, strict=False))
            yield reader.line_num, {name: named.get(name, "") for name in columns}


def _label(cells: dict[str, str], line: str) -> Label:
    stamp_ns, x, y = (number_in(cells[name], f"{line}: {name}") for name in ("stamp_ns", "x", "y"))
    exponent = int(stamp_ns.as_tuple().exponent)
    if exponent > _COARSEST_EXPONENT:
        raise InvalidInputError(
            f"{line}: stamp_ns {cells['stamp_ns']} has lost digits; format that column as text"
        )
    if stamp_ns != int(stamp_ns):
        raise InvalidInputError(f"{line}: stamp_ns {cells['stamp_ns']} is not whole nanoseconds")
    return Label(int(stamp_ns), limits.checked_name(cells["person"], f"{line}: person"), float(x), float(y))


def number_in(cell: str, what: str) -> Decimal:
    try:
        # Nobody stands a thousand metres away, so a comma is a decimal comma.
        number = Decimal(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        if math.isfinite(number):
            return number
    except (InvalidOperation, ValueError):
        pass
    raise InvalidInputError(f"{what} is {cell[:40]!r}, not a plain number")
