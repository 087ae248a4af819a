"""Reading CSV as spreadsheets save it, and writing cells that spreadsheets keep as text."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from igre.data.archives import Place
from igre.errors import DataError

_DELIMITERS = ("\t", ";", ",")


@dataclass(frozen=True)
class Row:
    """The cells of one line, less the empty ones at its end."""

    line: int
    cells: list[str]


def read_text(path: Place, encoding: str = "utf-8") -> str:
    """The text of a file, less a byte-order mark."""
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise DataError(f"There is no encoding named {encoding!r}. Try utf-8 or cp1252.") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        raise DataError(f"{path} is not {encoding} text. If it is UTF-16, add --encoding utf-16.")
    return text


def read_table(path: Place, encoding: str = "utf-8", one_column: bool = False) -> list[Row]:
    """The rows of a table, less empty rows and a margin. Two columns are usually needed."""
    text = read_text(path, encoding)
    if path.suffix.lower() == ".jsonl":
        return _from_json_lines(path, text)
    readings, errors = {}, []
    for delimiter in _DELIMITERS:
        try:
            readings[delimiter] = _split(text, delimiter)
        except csv.Error as error:
            errors.append(error)
    # The delimiter that splits the most lines wins. In a tie the comma loses, since it also stands
    # inside names and decimal numbers.
    rows = max(readings.values(), key=lambda rows: sum(len(r.cells) > 1 for r in rows), default=[])
    if not any(len(row.cells) > 1 for row in rows):
        if errors:
            raise DataError(f"{path} is not valid CSV: {errors[-1]}. Check its quotation marks.")
        if one_column and rows:
            return rows
        raise DataError(f"{path} holds no table with commas, semicolons or tabs between columns.")
    margin = min(
        _indent(row.cells) for row in rows if sum(map(bool, row.cells)) > 1 or row is rows[-1]
    )
    return [Row(row.line, row.cells[margin:]) for row in rows]


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return "'" + cell if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as CSV, with cells that a spreadsheet keeps as text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(
        [as_text(x) if isinstance(x, str) else x for x in row] for row in (header, *rows)
    )
    return text.getvalue()


def from_text(cell: str) -> str:
    """The inverse of `as_text`, so that igre reads back the names that it writes."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def _from_json_lines(path: Place, text: str) -> list[Row]:
    """A header of the objects' keys, and a row for each. Nested values count as empty cells."""
    records = {}
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                records[line] = dict(json.loads(content).items())
            except (ValueError, AttributeError, RecursionError) as error:
                raise DataError(
                    f"{path}, line {line}, is not a JSON object. Put one on each line."
                ) from error
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    if not keys:
        raise DataError(f"{path} holds no table. Put a JSON object on each line.")
    rows = [Row(line, [_cell(record.get(key)) for key in keys]) for line, record in records.items()]
    return [Row(0, keys), *rows]


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    for record in reader:
        cells = [from_text(cell.strip()) for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(reader.line_num, cells))
    return rows


def _indent(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell)
