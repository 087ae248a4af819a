"""Lists of images and their labels, in CSV or JSON Lines."""

import re
from collections.abc import Sequence

from igre.data.archives import Place
from igre.data.dataset import Images, Unreadable
from igre.data.filenames import is_media
from igre.data.locating import Finder
from igre.data.names import class_name
from igre.data.tables import Row, read_table
from igre.errors import DataError, some

# The second set of each pair counts only where a table has no heading of the first.
_PATH_HEADS = {"path", "filepath", "imagepath", "file", "filename", "imagefile", "image", "photo"}
_PATH_HEADS |= {"input"}
_ID_HEADS = {"imageid", "imagename", "img", "imgid", "imgname", "imgpath", "fname", "photoid"}
_LABEL_HEADS = {"label", "class", "classname", "category"}
_KIND_HEADS = {"labels", "labelname", "target", "species", "breed", "diagnosis", "dx"}
_ROBOFLOW_TABLE = "_classes.csv"


def read_list(
    path: Place, encoding: str = "utf-8", labelled: bool = True, images: Place | None = None
) -> Images:
    """The images that a table lists, which lie in `images` or else relative to the table.

    Unless `labelled`, labels may be missing, and the result has only those that are there.
    """
    finder = Finder(images or path.parent, search=images is not None)
    found = Images(root=str(finder.folder))
    found.labels = []
    for cell, labels in read_entries(path, encoding, labelled, finder):
        source = finder.locate(cell)
        if labelled and len(labels) != 1:
            marked = f"several classes ({some(labels)})" if labels else "no class"
            found.unreadable.append(Unreadable(str(source), f"{path.name} gives it {marked}"))
        else:
            found.sources.append(source)
            found.labels += labels[:1]
    return found


def read_entries(
    path: Place, encoding: str, labelled: bool, finder: Finder
) -> list[tuple[str, list[str]]]:
    """Each row's image as it is written, and its labels: one, unless the table is one-hot."""
    rows = read_table(path, encoding, one_column=not labelled)
    header, body, path_column, label_column = _find_columns(path, rows, labelled, finder)
    width = len(header) or max(path_column, label_column) + 1
    one_hot = (
        _one_hot_columns(path, header, body, path_column) if labelled and label_column < 0 else []
    )
    entries = []
    for row in body:
        if len(row.cells) > width:
            raise DataError(
                f"{path}, line {row.line}, has {len(row.cells)} cells where {width} are expected. "
                "Put quotation marks around a name that holds the separator."
            )
        cells = row.cells + [""] * (width + 1)  # so the column -1, which stands for none, is empty
        for column, what in ((path_column, "path"), (label_column, "label")):
            if not cells[column] and (what == "path" or (labelled and not one_hot)):
                raise DataError(f"{path}, line {row.line}, has no {what}. Fill it in or remove it.")
        marks = [(header[column], cells[column]) for column in one_hot]
        labels = _marked(path, row.line, marks) if one_hot else [cells[label_column]]
        entries.append((cells[path_column], [class_name(x) for x in labels if x]))
    if not entries:
        raise DataError(f"{path} has a header but lists no images.")
    return entries


def columns_of(header: Sequence[str], origin: object, ids: bool = True) -> tuple[int, int]:
    """The column of images and that of labels, by their headings; -1 for one that is absent."""
    heads = [re.sub(r"[\s_-]", "", cell.casefold()) for cell in header]

    def find(*kinds: set[str]) -> list[int]:
        matches = ([i for i, head in enumerate(heads) if head in kind] for kind in kinds)
        return next(filter(None, matches), [-1])

    paths = find(_PATH_HEADS, _ID_HEADS, {"id", "idcode"} if ids else set())
    labels = find(_LABEL_HEADS, _KIND_HEADS)
    for columns in (paths, labels):
        if len(columns) > 1 and paths != [-1]:
            raise DataError(
                f"{origin} has several columns that could mean the same: "
                f"{some(header[column] for column in columns)}. Rename all but one."
            )
    return paths[0], labels[0]


def _find_columns(
    path: Place, rows: list[Row], labelled: bool, finder: Finder
) -> tuple[list[str], list[Row], int, int]:
    """The header if there is one, the rows of data, the column of paths and that of labels."""
    if is_wide := any(len(row.cells) > 1 for row in rows):
        rows = _without_title(rows, finder)
    for index, row in enumerate(rows):
        if files := [column for column, cell in enumerate(row.cells) if _names_file(cell, finder)]:
            if index == 0 and len(row.cells) <= 2 and len(files) == 1:
                return [], rows, files[0], 1 - files[0] if is_wide else -1
            if columns_of(row.cells, path)[0] < 0:  # a heading may be a file's name by chance
                break
        paths, labels = columns_of(row.cells, path)
        if paths >= 0:
            body = [x for x in rows[index + 1 :] if x.cells != row.cells]  # as in joined files
            if labels >= 0 or not labelled or _one_hot_columns(path, row.cells, body, paths):
                return row.cells, body, paths, labels
    raise DataError(
        f"Cannot tell which columns of {path} hold the image and its class. It starts with: "
        f"{some(rows[0].cells)}. Head those columns 'path' and 'label'."
    )


def _without_title(rows: list[Row], finder: Finder) -> list[Row]:
    """Drop the single cells above the table. One that names a file is an image with no label."""
    for index, row in enumerate(rows):
        if len(row.cells) > 1:
            return rows[index:]
        if any(_names_file(cell, finder) for cell in row.cells):
            is_headed = index > 0 and columns_of(rows[index - 1].cells, "")[0] >= 0
            return rows[index - 1 if is_headed else index :]
    return rows


def _one_hot_columns(path: Place, header: list[str], body: list[Row], paths: int) -> list[int]:
    """The columns that are a class each, with a 1 for its images and a 0 for the rest."""
    columns = []
    for column in range(len(header)):
        filled = [cell for row in body for cell in row.cells[column : column + 1] if cell]
        if column != paths and 2 * sum(_mark(x) is not None for x in filled) > len(filled):
            columns.append(column)
    if path.name == _ROBOFLOW_TABLE:
        return columns
    # Elsewhere, columns of 0 and 1 that do not exclude each other may be mere flags.
    marks = ([_mark(cell) for i, cell in enumerate(row.cells) if i in columns] for row in body)
    exclusive = len(columns) > 1 and all(None in row or row.count(True) == 1 for row in marks)
    return columns if exclusive else []


def _mark(cell: str) -> bool | None:
    """True for 1, False for 0 or nothing, and None for anything else."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".") or 0))
    except ValueError:
        return None


def _marked(path: Place, line: int, cells: list[tuple[str, str]]) -> list[str]:
    """The classes that a row marks, from each one-hot column's heading and cell."""
    for head, cell in cells:
        if _mark(cell) is None:
            raise DataError(f"{path}, line {line}, has {cell!r} for {head!r}. Put 0 or 1 there.")
    return [head for head, cell in cells if _mark(cell) and head != "Unlabeled"]  # Roboflow's


def _names_file(cell: str, finder: Finder) -> bool:
    return is_media(cell) or (0 < len(cell) < 255 and finder.has(cell))
