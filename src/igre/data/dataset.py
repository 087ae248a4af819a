"""What the readers return: images still to be embedded, or embeddings."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np

from igre.data.archives import Zipped
from igre.data.images import ImageSource, Watched, is_image, read_image
from igre.errors import DataError, ImageError, some
from igre.types import Array


@dataclass(frozen=True)
class Unreadable:
    """An input that was left out, and why."""

    input: str
    error: str


@dataclass
class Images:
    """Images that are not decoded yet. `labels` is None when they have none."""

    sources: list[ImageSource] = field(default_factory=list)
    labels: list[str] | None = None
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    root: str | None = None
    """The folder that the user gave, or that a list's paths start from."""
    positions: list[int] | None = None
    """In a subset, where each image stood in the whole."""

    def name(self, index: int) -> str:
        """The path of an image or, for one in memory, its position."""
        source = self.sources[index]
        if isinstance(source, str | os.PathLike | Zipped):
            return str(source)
        return f"#{self.positions[index] if self.positions else index}"

    def short_name(self, index: int) -> str:
        """The name of an image, for a file that may be shared."""
        return self.shorten(self.name(index))

    def shorten(self, path: str) -> str:
        """A path relative to the data or, for a file from elsewhere, the end of its path."""
        whole = PurePath(path)
        if self.root is not None and whole.is_relative_to(self.root):
            inside = whole.relative_to(self.root)
            if not inside.anchor and ".." not in inside.parts:
                return inside.as_posix()
        is_listed = self.root is not None and whole.parent.name not in ("", "..", Path.home().name)
        return f"{whole.parent.name}/{whole.name}" if is_listed else whole.name

    def subset(self, rows: Iterable[int]) -> Self:
        """Some of the images, under the names that they have here. Notes are carried over."""
        chosen, positions = list(rows), self.positions or range(len(self.sources))
        return replace(
            self,
            sources=[self.sources[row] for row in chosen],
            labels=None if self.labels is None else [self.labels[row] for row in chosen],
            unreadable=list(self.unreadable),
            notes=list(self.notes),
            positions=[positions[row] for row in chosen],
        )


def only_images(images: Images) -> Images:
    """The images, with the files that do not even start as one counted as unreadable."""
    errors = {}
    for row, source in enumerate(images.sources):
        if isinstance(source, os.PathLike | Zipped) and not is_image(source):
            try:
                read_image(source)
            except ImageError as error:
                errors[row] = Unreadable(images.name(row), str(error))
    kept = images.subset(row for row in range(len(images.sources)) if row not in errors)
    kept.unreadable += errors.values()
    return kept


class Watch:
    """Sources that stand for the images' own, and notes on what was seen as they were read."""

    def __init__(self, images: Images) -> None:
        self._images = images
        self._remarks: list[list[str]] = [[] for _ in images.sources]
        self.sources: list[ImageSource] = list(map(Watched, images.sources, self._remarks))

    def add(self, index: int, remarks: list[str]) -> None:
        """Take on what was seen of an image that was read elsewhere."""
        self._remarks[index] += remarks

    def notes(self) -> list[str]:
        """The images' own notes, and one for each remark, such as that a picture is blank."""
        names = defaultdict(list)
        for index, remarks in enumerate(self._remarks):
            for remark in dict.fromkeys(remarks):
                names[remark].append(self._images.name(index))
        return [*self._images.notes, *(f"{x} {some(each, 20)}." for x, each in names.items())]


@dataclass
class Embeddings:
    """Embeddings of shape (n, d), with what is known of where they came from."""

    values: Array
    labels: list[str] | None = None
    backbone: dict[str, Any] | None = None
    inputs: list[str] | None = None
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    names: list[str] | None = None
    """As `inputs`, but relative to the data, for a file that may be shared."""

    def name(self, index: int) -> str:
        """The image that a row came from or, if that is not known, its position."""
        return self.inputs[index] if self.inputs else f"#{index}"

    def short_names(self) -> list[str]:
        """A name for each row that says nothing of the machine that it was read on."""
        if self.names is not None:
            return self.names
        inputs = self.inputs or [""] * len(self.values)
        return [PurePath(path).name or f"#{row}" for row, path in enumerate(inputs)]


def check_embeddings(values: Any, origin: str) -> Array:
    """The values as a finite, real, non-empty matrix."""
    try:
        matrix = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{origin} has rows of different lengths. Use one backbone.") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise DataError(
            f"{origin} must hold real numbers with one row for each image, "
            f"but holds {matrix.dtype} of shape {matrix.shape}."
        )
    finite = np.isfinite(matrix).all(axis=1)
    if not finite.all():
        raise DataError(
            f"{origin} has NaN or infinite values in {(~finite).sum()} of its rows, first in row "
            f"{finite.argmin()} (counting from 0). Remove those rows or embed the images again."
        )
    return matrix


def joined(parts: list[Embeddings], backbone: dict[str, Any] | None) -> Embeddings:
    """All the parts as one. It is an error if they hold no embedding."""
    unreadable = [one for part in parts for one in part.unreadable]
    full = [part for part in parts if len(part.values)]
    if not full:
        listed = "".join(f"\n  {one.input}: {one.error}" for one in unreadable)
        raise DataError(f"There are no readable images.{listed}")
    if len(widths := {part.values.shape[1] for part in full}) > 1:
        raise DataError(
            f"The embeddings differ in width, {sorted(widths)}. Use one backbone for all."
        )
    values = full[0].values if len(full) == 1 else np.concatenate([part.values for part in full])
    named = any(part.names or part.inputs for part in full)
    return Embeddings(
        values,
        [label for part in full for label in part.labels or []] or None,
        backbone,
        [name for part in full for name in part.inputs or [""] * len(part.values)],
        unreadable,
        [note for part in parts for note in part.notes],
        [name for part in full for name in part.short_names()] if named else None,
    )


def rows_by_label(labels: Iterable[str]) -> dict[str, list[int]]:
    """The positions of each label, in the order of the names."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return dict(sorted(rows.items()))
