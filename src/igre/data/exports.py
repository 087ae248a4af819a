"""Exported data sets, whose labels are in a table and not in the names of their folders."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from igre.data.archives import Place
from igre.data.dataset import Images, Unreadable
from igre.data.filenames import split_of, splits_among
from igre.data.folders import Folder
from igre.data.layout import Choice
from igre.data.lists import read_entries, read_list
from igre.data.locating import Finder, find_listed, is_file
from igre.errors import DataError
from igre.system.shell import quoted

TABLES = (".csv", ".tsv", ".jsonl")
# Hugging Face and Roboflow keep labels under these names. Any other table in a folder might hold
# predictions or notes, so it is only suggested.
_OWN_TABLES = ("metadata.csv", "metadata.jsonl", "_classes.csv")
_SEARCH_DEPTH = 3


@dataclass(frozen=True)
class _Table:
    """A table in a folder, and the labels that it gives to the folder's images."""

    path: str
    labels: dict[str, str]
    images: str | None
    """The folder for --images, where the table does not say where they are."""


def read_export(folder: Folder, encoding: str, command: str, split: str) -> Images | None:
    """The images as the folder's own tables label them, or None if its folders are the classes."""
    places = {tuple(path.split("/")[:-1]) for path in folder.layout.images}
    has_splits = any(
        splits_among({parts[depth] for parts in places if len(parts) > depth}) for depth in (0, 1)
    )
    tables = [x for x in _tables(folder, encoding, split, has_splits) if _overrules(x, places)]
    own = [x for x in tables if posixpath.basename(x.path) in _OWN_TABLES]
    if own and not has_splits:
        return _read_tables(folder, own, encoding)
    if not tables:
        if places == {()}:
            _check_no_list_beside(folder.place, command)
        return None
    tables = [x for x in tables if split_of(x.path) == split] or tables
    choices = [
        Choice(x.path, () if x.images is None else ("--images", str(folder.place / x.images)))
        for x in tables[:3]
    ]
    if len({parts[:1] for parts in places}) > 1 and not has_splits:
        choices.append(Choice("", ("--classes", "top"), "the folders' names as classes"))
    elif places == {()}:
        choices.append(Choice("", ("--label", "NAME"), "one class"))
    cause = f"The labels of the images in {folder.place} seem to be in {tables[0].path}."
    raise folder.refusal(cause, choices, command)


def check_found(table: Place, listed: Images, encoding: str, command: str | None) -> None:
    """Refuse a list none of whose files is there, and name the folder that has them."""
    places = [x for x in listed.sources if isinstance(x, Place)]
    if not places or any(map(is_file, places)):
        return
    cells = [cell for cell, _ in read_entries(table, encoding, False, Finder(table.parent))]
    nearby = Folder.read(table.parent, _SEARCH_DEPTH).layout.images
    folder, found = find_listed(cells, nearby, split_of(table.name) or "train")
    if not found and command is None:  # a prediction reports each file in a row of its own
        return
    option = quoted("--images", table.parent / folder if found else "FOLDER")
    meant = command.replace("{}", f"{quoted(table)} {option}") if command else option
    raise DataError(
        f"None of the images that {table} lists is there: no such file as {places[0]}. "
        f"Name the folder that holds them:\n  {meant}"
    )


def _check_no_list_beside(place: Place, command: str) -> None:
    """Refuse a folder such as train_images, if train.csv lies beside it."""
    if not (isinstance(place, Path) and (split := split_of(place.name))):
        return
    for table in sorted(place.parent.glob("*.csv")):
        if split_of(table.stem) == split:
            meant = command.replace("{}", quoted(table, "--images", place))
            raise DataError(
                f"The labels of the images in {place} seem to be in {table}. "
                f"You may mean:\n  {meant}"
            )


def _tables(folder: Folder, encoding: str, split: str, has_splits: bool) -> Iterator[_Table]:
    """The tables that label some of the folder's images."""
    images = folder.layout.images
    if not images or not folder.layout.side_files:
        return
    homes = list({posixpath.dirname(path) for path in images})
    around_all = posixpath.commonpath(homes) + "/"
    for path in folder.layout.side_files:
        home, name = posixpath.split(path)
        start = f"{home}/" if home else ""
        fits = around_all.startswith(start) or (name in _OWN_TABLES and not has_splits)
        # A Kaggle data set's sample submission has made-up labels, and sorted.csv has predictions.
        is_guesswork = "submission" in name.casefold() or name == "sorted.csv"
        if not fits or is_guesswork or not name.lower().endswith(TABLES):
            continue
        finder = Finder(folder.place / home)
        try:
            entries = dict(read_entries(folder.place / path, encoding, True, finder))
        except DataError:
            named_so = name in _OWN_TABLES or split_of(name) or "label" in name.casefold()
            # There are no class folders to fall back on.
            if named_so and len(homes) == 1 and (not home or name in _OWN_TABLES):
                raise
            continue
        below = [image for image in images if image.startswith(start)]
        at, cells = find_listed(entries, below, split_of(name) or split)
        if labels := {image: entries[x][0] for image, x in cells.items() if entries[x]}:
            yield _Table(path, labels, None if any(map(finder.has, cells.values())) else at)


def _overrules(table: _Table, places: set[tuple[str, ...]]) -> bool:
    """Whether the folders only store the images: none is named as a class, or holds just one."""
    held = defaultdict(set)
    for image, label in table.labels.items():
        held[posixpath.dirname(image)].add(label)
    names = {part.casefold() for folder in held for part in folder.split("/")}
    if names & {label.casefold() for label in table.labels.values()}:
        return False
    is_alone = len(places) == 1 and posixpath.dirname(table.path) == ""
    return is_alone or any(len(labels) > 1 for labels in held.values())


def _read_tables(folder: Folder, tables: list[_Table], encoding: str) -> Images:
    everything = folder.images()
    found = Images([], None, everything.unreadable, [], everything.root)
    found.labels = []
    for table in tables:
        images = None if table.images is None else folder.place / table.images
        listed = read_list(folder.place / table.path, encoding, images=images)
        found.sources += listed.sources
        found.labels += listed.labels or []
        found.unreadable += listed.unreadable
        found.notes.append(f"Took the classes from {folder.place / table.path}.")
    seen = {*map(str, found.sources), *(one.input for one in found.unreadable)}
    labelled = {str(folder.place / image) for table in tables for image in table.labels}
    found.unreadable += [
        Unreadable(name, f"not listed in {posixpath.basename(tables[0].path)}, so it has no class")
        for name in map(str, everything.sources)
        if name not in seen and name not in labelled
    ]
    return found
