"""Reads CSV files as spreadsheets save them, and label files, which say who stood where and when."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError

# A spreadsheet may save a stamp as 1.7E+18. If its last digit stands for more than 10**6 ns, it has lost
# its milliseconds.
_MAX_STAMP_EXPONENT = 6


class Label(NamedTuple):
    """Says that a person stood at a position at one moment.

    `stamp_ns` is on the recording's clock. `x` and `y` are metres in the coordinate frame that a replay
    of the recording reports.
    """

    stamp_ns: int
    person: str
    x: float
    y: float


def read_rows(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Return each row of a CSV file as its line number and its cells, keyed by column name.

    The cells of an optional column that the file lacks are "".
    """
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
    """Read a label file. Two names that differ only in case are refused, as a likely typing mistake."""
    labels = [_label(cells, f"{path}: line {line}") for line, cells in read_rows(path, Label._fields)]
    spellings: dict[str, str] = {}
    for label in labels:
        other = spellings.setdefault(label.person.casefold(), label.person)
        if other != label.person:
            raise InvalidInputError(
                f"{path} has both {other!r} and {label.person!r}; give each person one spelling"
            )
    return labels


def _column_name(cell: str) -> str:
    """Return a header cell in normal form, so that "Stamp NS" matches stamp_ns."""
    return "_".join(cell.casefold().replace("-", " ").split())


def _rows(
    text: str, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows below the header. The separator is the first one with which a header is found."""
    columns = (*required, *optional)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        headings = (list(map(_column_name, row)) for row in reader)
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
        if any(cells) and list(map(_column_name, row)) != header:
            named = dict(zip(header, cells, strict=False))
            yield reader.line_num, {name: named.get(name, "") for name in columns}


def _label(cells: dict[str, str], line: str) -> Label:
    stamp_ns, x, y = (number_in(cells[name], f"{line}: {name}") for name in ("stamp_ns", "x", "y"))
    exponent = int(stamp_ns.as_tuple().exponent)
    if exponent > _MAX_STAMP_EXPONENT:
        raise InvalidInputError(
            f"{line}: stamp_ns {cells['stamp_ns']} has lost digits; format that column as text"
        )
    if stamp_ns != int(stamp_ns):
        raise InvalidInputError(f"{line}: stamp_ns {cells['stamp_ns']} is not whole nanoseconds")
    return Label(int(stamp_ns), limits.checked_name(cells["person"], f"{line}: person"), float(x), float(y))


def number_in(cell: str, what: str) -> Decimal:
    """Return the finite number in a cell, with all its digits. `what` names the cell in the error."""
    try:
        # A comma is read as a decimal comma. It cannot separate thousands, since nobody is 1000 m away.
        number = Decimal(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        if math.isfinite(number):
            return number
    except (InvalidOperation, ValueError):
        pass
    raise InvalidInputError(f"{what} is {cell[:40]!r}, not a plain number")
