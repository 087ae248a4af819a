"""CSV lists of image paths and labels."""

import re
import unicodedata
from pathlib import Path

from igre.data.dataset import Images
from igre.data.names import class_name, some
from igre.data.tables import Row, read_table
from igre.errors import DataError

_PATH_HEADS = {"path", "filepath", "imagepath", "file", "filename", "imagefile", "image", "photo"}
_PATH_HEADS |= {"input"}
_LABEL_HEADS = {"label", "class", "classname", "category"}


def read_list(path: Path, encoding: str = "utf-8", labelled: bool = True) -> Images:
    """The images that a CSV file lists, with paths taken relative to that file.

    Unless `labelled`, labels may be missing, and the result has only those that are there.
    """
    rows = read_table(path, encoding, one_column=not labelled)
    header, body, path_column, label_column = _find_columns(path, rows, labelled)
    width = len(header) or max(path_column, label_column) + 1
    found = Images()
    found.labels = []
    for row in body:
        if row.cells == header:  # the header again, as in joined files
            continue
        if len(row.cells) > width:
            raise DataError(
                f"{path}, line {row.line}, has {len(row.cells)} cells where {width} are expected. "
                "Put quotation marks around a name that holds the separator."
            )
        cells = row.cells + [""] * width  # so the column -1, which stands for none, is empty
        for column, what in ((path_column, "path"), (label_column, "label")):
            if not cells[column] and (labelled or what == "path"):
                raise DataError(f"{path}, line {row.line}, has no {what}. Fill it in or remove it.")
        found.sources.append(_locate(path, cells[path_column]))
        if cells[label_column]:
            found.labels.append(class_name(cells[label_column]))
    if not found.sources:
        raise DataError(f"{path} has a header but lists no images.")
    return found


def _find_columns(
    path: Path, rows: list[Row], labelled: bool
) -> tuple[list[str], list[Row], int, int]:
    """The header if there is one, the rows of data, the column of paths and that of labels."""
    if is_wide := any(len(row.cells) > 1 for row in rows):
        rows = _without_title(path, rows)
    for index, row in enumerate(rows):
        heads = _heads(row)
        paths = [column for column, head in enumerate(heads) if head in _PATH_HEADS]
        labels = [column for column, head in enumerate(heads) if head in _LABEL_HEADS]
        if paths and (labels or not labelled):
            for columns in (paths, labels):
                if len(columns) > 1:
                    raise DataError(
                        f"{path} has several columns that could mean the same: "
                        f"{some(row.cells[column] for column in columns)}. Rename all but one."
                    )
            return row.cells, rows[index + 1 :], paths[0], labels[0] if labels else -1
        files = [column for column, cell in enumerate(row.cells) if _names_file(path, cell)]
        if files:
            if index == 0 and len(row.cells) <= 2 and len(files) == 1:
                return [], rows, files[0], 1 - files[0] if is_wide else -1
            break
    raise DataError(
        f"Cannot tell which columns of {path} hold the image and its class. It starts with: "
        f"{some(rows[0].cells)}. Head those columns 'path' and 'label'."
    )


def _without_title(path: Path, rows: list[Row]) -> list[Row]:
    """Drop the single cells above the table. One that names a file is an image with no label."""
    for index, row in enumerate(rows):
        if len(row.cells) > 1:
            return rows[index:]
        if any(_names_file(path, cell) for cell in row.cells):
            is_headed = index > 0 and _PATH_HEADS.intersection(_heads(rows[index - 1]))
            return rows[index - 1 if is_headed else index :]
    return rows


def _heads(row: Row) -> list[str]:
    return [re.sub(r"[\s_-]", "", cell.casefold()) for cell in row.cells]


def _names_file(table: Path, cell: str) -> bool:
    return len(cell) < 255 and _locate(table, cell).is_file()


def _locate(table: Path, cell: str) -> Path:
    """The file that a cell names, in whichever Unicode form the disk holds its name."""
    written = cell.replace("\\", "/")
    forms = [written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written)]
    places = [table.parent / form for form in dict.fromkeys(forms)]
    return next(
        (place for place in places[1:] if place.exists() and not places[0].exists()), places[0]
    )
