"""Class attributes (section 4.3 of the thesis), from a CSV table or from CUB's own files."""

import itertools
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from igre.data.dataset import check_embeddings
from igre.data.names import class_name
from igre.data.tables import Row, read_table, read_text
from igre.errors import DataError, some
from igre.types import Array, Arrays

CUB_TABLE = "class_attribute_labels_continuous.txt"
_CLASS_HEADS = ("class", "class name", "class_name", "name", "label", "species", "category")
_NOTE_HEADS = ("note", "comment", "remark", "description", "source", "reference", "url")
_NUMBER = re.compile(r"[-+.,\deE]*\d[.,]?")
# A number with at most a unit around it, or a mark that stands for one.
_VALUE = re.compile(r"(?i)\W{0,4}\d[\d\s.,'eE+-]*\S{0,8}|yes|no|true|false|[xyn]|nan|inf")
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Attributes:
    """A vector for each class. `columns` names its entries, if the table has a header."""

    rows: Arrays
    columns: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    def ordered(self, columns: list[str] | None) -> Arrays:
        """The vectors with their entries in the order of a model's `columns`."""
        if columns is None or self.columns in (None, columns):
            return self.rows
        own = self.columns or []
        if sorted(own) != sorted(columns) or len(set(own)) < len(own):
            raise DataError(
                f"The table has the attributes {some(own)}, but the model was taught with "
                f"{some(columns)}. Give the same columns."
            )
        order = [own.index(column) for column in columns]
        return {name: vector[order] for name, vector in self.rows.items()}


def as_attributes(given: str | os.PathLike[str] | Mapping[str, Any], encoding: str) -> Attributes:
    """Attributes from a file, or from a mapping of class names to numbers."""
    if not isinstance(given, Mapping):
        return read_attributes(Path(given), encoding)
    if len({np.shape(vector) for vector in given.values()}) != 1:
        raise DataError("Every class needs the same number of attributes.")
    values = check_embeddings(list(given.values()), "The table of attributes").astype(np.float32)
    return Attributes(dict(zip(map(class_name, given), values, strict=True)))


def read_attributes(path: Path, encoding: str = "utf-8") -> Attributes:
    """Read a CSV with a class name and numbers in each row, or CUB's table or its folder."""
    if path.is_dir():
        places = (path / CUB_TABLE, path / "attributes" / CUB_TABLE)
        path = next(filter(Path.exists, places), places[0])
    if path.name == CUB_TABLE:
        return Attributes(_vectors(path, _cub_rows(path, encoding)))
    header, body = _split_header(path, read_table(path, encoding))
    heads = [" ".join(cell.casefold().split()) for cell in header.cells] if header else []
    first = next((index for index, head in enumerate(heads) if head in _CLASS_HEADS), 0)
    widest = max(len(row.cells) for row in (header or body[0], *body))
    heads += [""] * (widest - len(heads))
    cells = [row.cells + [""] * (widest - len(row.cells)) for row in body]
    worded = [i for i in range(widest) if i != first and _is_notes(heads[i], [x[i] for x in cells])]
    _check_widths(path, header or body[0], body, worded)
    numbering = [0] if heads[0] in ("", "id", "#") else []
    if not (kept := [i for i in range(widest) if i not in (first, *numbering, *worded)]):
        raise DataError(f"{path} has no column of numbers beside the class names.")
    body = [
        Row(x.line, [full[i] for i in (first, *kept)]) for x, full in zip(body, cells, strict=True)
    ]
    vectors = _vectors(path, body)
    if not header:
        _check_first_row(path, body[0], np.stack(list(vectors.values())))
    named = some(
        repr(heads[i]) if heads[i] else i + 1
        for i in worded
        if heads[i] or any(x[i] for x in cells)
    )
    notes = [f"Passed over column {named} of {path}, which holds no attribute."] if named else []
    return Attributes(vectors, [heads[i] for i in kept] if header else None, notes)


def _is_notes(head: str, cells: list[str]) -> bool:
    """Whether a column is remarks. Yes and no, or a word or an amount for each class, is not."""
    if head.removesuffix("s") in _NOTE_HEADS and not all(map(_NUMBER.fullmatch, cells)):
        return True
    filled = [cell for cell in cells if cell]
    if any(_VALUE.fullmatch(cell) for cell in filled):
        return False
    return len(filled) < len(cells) or any(" " in cell for cell in filled)


def _check_widths(path: Path, first: Row, body: list[Row], ignored: list[int]) -> None:
    def width(row: Row) -> int:
        return sum(column not in ignored for column in range(len(row.cells)))

    for row in body:
        if width(row) != width(first):
            raise DataError(
                f"{path}, line {row.line}, has {width(row)} cells where {width(first)} are "
                "expected. Fill in empty cells. Put decimal commas in quotes, or separate with "
                "semicolons."
            )


def _split_header(path: Path, rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the data. Other rows above the data are titles or units."""
    leading = list(itertools.takewhile(_is_above_data, rows))
    if not (body := rows[len(leading) :]):
        raise DataError(f"{path} has no rows with a class name and numbers.")
    wide = [row for row in leading if len(row.cells) > 1]
    fitting = [row for row in wide if len(row.cells) == len(body[0].cells)]
    headers = [row for row in wide if _heads_classes(row)][-1:] or fitting or wide[-1:]
    if len(headers) > 1:
        raise DataError(
            f"Cannot tell whether line {headers[0].line} or {headers[1].line} of {path} is the "
            "header. Head the column of names 'class'."
        )
    header = headers[0] if headers else None
    return header, [row for row in body if not header or row.cells != header.cells]


def _heads_classes(row: Row) -> bool:
    return any(cell.casefold() in _CLASS_HEADS for cell in row.cells)


def _is_above_data(row: Row) -> bool:
    """Whether a row has no name or no number, or else a cell that heads the column of classes."""
    numbers = any(map(_NUMBER.fullmatch, row.cells[1:]))
    return not numbers or not row.cells[0] or _heads_classes(row)


def _check_first_row(path: Path, row: Row, values: Array) -> None:
    """Refuse a first row that may be a header of wavelengths or years, and not a class."""
    first, rest = values[0], values[1:]
    if len(first) > 1 and len(rest) > 2 and (np.diff(first) > 0).all():
        apart = (first < rest.min(axis=0)) | (first > rest.max(axis=0))
        if apart.mean() > 0.5:
            raise DataError(
                f"{path}, line {row.line}, could be a header of numbers or a class. If it is a "
                f"header, change {row.cells[0]!r} to 'class'. If not, add a header above it."
            )


def _cub_rows(path: Path, encoding: str) -> list[Row]:
    places = (path.parent / "classes.txt", path.parent.parent / "classes.txt")
    classes = next(filter(Path.exists, places), None)
    table = [line.split() for line in _lines(path, encoding)]
    if classes is None:
        raise DataError(f"{path} has no class names. Put CUB's classes.txt beside it.")
    names = [line.split(maxsplit=1)[-1] for line in _lines(classes, encoding)]
    if len(names) != len(table) or len({len(cells) for cells in table}) != 1:
        raise DataError(f"{path} needs one row, all equally long, for each line of {classes}.")
    return [Row(line + 1, [names[line].strip(), *cells]) for line, cells in enumerate(table)]


def _lines(path: Path, encoding: str) -> list[str]:
    return [line for line in read_text(path, encoding).splitlines() if line.strip()]


def _vectors(path: Path, rows: list[Row]) -> Arrays:
    _check_decimal_marks(path, rows)
    vectors: Arrays = {}
    for row in rows:
        name = class_name(row.cells[0])
        vector = np.array([_number(path, row, cell) for cell in row.cells[1:]], np.float32)
        if not np.array_equal(vectors.setdefault(name, vector), vector):
            raise DataError(f"{path}, line {row.line}, describes {name!r} again. Keep one row.")
    *others, last = vectors.values()
    if name.casefold() in _TOTALS and np.allclose(last, np.sum(others, axis=0), rtol=0.01):
        del vectors[name]  # a spreadsheet's row of sums would skew every column's scale
    return vectors


def _number(path: Path, row: Row, cell: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise DataError(
            f"{path}, line {row.line}: {cell!r} is not a plain number. "
            "Attributes are numbers, with no unit or thousands separator. "
            "To have a column passed over, head it 'notes'."
        )
    return value


def _check_decimal_marks(path: Path, rows: list[Row]) -> None:
    """Refuse a number such as 1,234 unless the table shows that its mark is a decimal one."""
    cells = [(row.line, cell) for row in rows for cell in row.cells[1:]]
    grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    decimal = {
        mark for _, cell in cells for mark in ".," if mark in cell and not grouped.fullmatch(cell)
    }
    for line, cell in cells:
        if grouped.fullmatch(cell) and (decimal or {"."}) != {cell[-4]}:
            raise DataError(
                f"{path}, line {line}: {cell!r} could be a decimal or a number in thousands. "
                "Save the table with decimal points and no thousands separators."
            )
