"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Hashable
from typing import NamedTuple

from geoweed import storage
from geoweed.errors import GeoweedError

MAX_BYTES = 100 << 20


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    units: dict[str, str]


def column_key(heading: str) -> str:
    """`Pixel size (m)`, `pixel-size` and `PIXEL_SIZE` are one column."""
    return re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*?[)\]]", "", heading).lower()).strip("_")


def unit_in(heading: str) -> str:
    """What stands in its brackets."""
    return match[1].strip().lower() if (match := re.search(r"[(\[](.*?)[)\]]", heading)) else ""


def cell_text(value: object) -> str:
    """A missing value is empty, and a whole number has no decimals, though its column holds reals."""
    is_missing = value is None or (isinstance(value, Hashable) and value != value)
    return "" if is_missing else re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def read_table(location: storage.Location, is_header: Callable[[list[str]], bool], expected: str) -> list[Row]:
    """The rows under the first line that `is_header` accepts, with any separator. Titles and blanks are passed over."""
    name = storage.redact(location)
    if (storage.info(location) or {}).get("size", 0) > MAX_BYTES:
        raise GeoweedError(f"{name} is over the limit of {MAX_BYTES >> 20} MB for a table")
    text = storage.read_text(location)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise GeoweedError(f"{name}, line {reader.line_num}: {error}") from None
        for start, (_, cells) in enumerate(lines[:50]):
            if is_header(keys := [column_key(cell) for cell in cells]):
                units = dict(zip(keys, map(unit_in, cells), strict=True))
                return _rows(name, keys, units, [line for line in lines[start + 1 :] if line[1] != cells])
    raise GeoweedError(f"{name} has no header line with {expected}")


def _rows(name: str, keys: list[str], units: dict[str, str], lines: list[tuple[int, list[str]]]) -> list[Row]:
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        raise GeoweedError(f"{name} has two columns named {repeated[0]!r}")
    rows = []
    for line, cells in lines:
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(keys) :]):
            raise GeoweedError(
                f"{name}, line {line}: more cells than the header has. Put quotes round values with commas"
            )
        padded = cells + [""] * len(keys)
        rows.append(Row(line, {key: cell for key, cell in zip(keys, padded, strict=False) if key}, units))
    return rows


def parse_number(text: str) -> float:
    """A number with a decimal point or comma, and any grouping. Raises ValueError, also for the ambiguous `1,234`."""
    text = re.sub(r"[\s'’](?=\d{3}(?!\d))|^['\s]+|[\s°]+$|(?<=[-+])\s+", "", text.replace("−", "-"))
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError("its comma could mark decimals or thousands")
    marks = re.findall("[.,]", text)
    decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    whole, _, fraction = text.rpartition(decimal) if decimal else (text, "", "")
    if re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+", whole):
        whole = re.sub("[.,]", "", whole)
    plain = f"{whole}.{fraction}" if decimal else whole
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
        raise ValueError("it is not a number")
    return float(plain)
