"""What Python programs hold images in: lists, arrays, tensors, data sets and tables."""

import io
import itertools
import numbers
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from igre.data.archives import Place, Zipped
from igre.data.arrays import as_array, check_not_normalised, is_array
from igre.data.images import Deferred
from igre.data.lists import columns_of
from igre.data.locating import Finder
from igre.errors import DataError, some
from igre.types import Array

_ONE_IMAGE = (str, bytes, os.PathLike, Zipped, Image.Image, io.IOBase, Deferred)
_FETCHING = threading.Lock()


@dataclass(frozen=True)
class Contents:
    """A container's images or its matrix of embeddings, and its own labels if it has any."""

    items: list[Any] | Array
    labels: list[Any] | None = None


def unpack(data: Any, label_count: int | None = None, images: Place | None = None) -> Contents:
    """What a container holds. `label_count` is the number of labels that came with it."""
    if isinstance(data, _ONE_IMAGE):
        return Contents([_source(data)])
    if isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "column_names"):
        return _from_table(data, images)
    if is_array(data) and as_array(data).dtype.kind in "biufc":
        return Contents(_from_array(data, label_count))
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if indexed and not isinstance(data, Iterable):  # as PyTorch's data sets are
        return _from_data_set(data)
    if not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0:
        raise _refusal(data)
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):  # a column cut from a table
        data = data[:, 0]
    rest = iter(data)
    first = list(itertools.islice(rest, 1))  # so that a loader of batches is refused unread
    if first and isinstance(first[0], list | tuple) and not (_is_pair(*first) or _is_row(*first)):
        raise _refusal(data, *first)
    items = [*first, *rest]
    if items and all(map(_is_pair, items)):
        return Contents([_source(x) for x, _ in items], _named(data, [y for _, y in items]))
    if items and all(isinstance(x, Mapping) for x in items):
        return _from_table({key: [x.get(key) for x in items] for key in items[0]}, images)
    if items and all(map(_is_row, items)):
        if len({len(row) for row in items}) > 1:
            raise DataError("The embeddings have rows of different lengths. Use one backbone.")
        return Contents(np.stack([as_array(row) for row in items]))
    if items and not any(map(_is_image, items)):
        raise _refusal(data, items[0])
    return Contents([_source(item) for item in items])


def _refusal(data: Any, *item: Any) -> DataError:
    kind = " of ".join(type(one).__name__ for one in (data, *item))
    return DataError(
        f"Cannot read images from the type {kind}. Give paths, images, an array or a tensor, "
        "a data set of (image, label) pairs, or a table with the columns 'path' and 'label'."
    )


def _is_image(item: Any) -> bool:
    return isinstance(item, _ONE_IMAGE) or (is_array(item) and len(item.shape) in (2, 3))


def _is_label(item: Any) -> bool:
    return isinstance(item, str | numbers.Real) or (is_array(item) and item.shape in ((), (1,)))


def _is_pair(item: Any) -> bool:
    is_two = isinstance(item, tuple | list) and len(item) == 2
    return is_two and _is_image(item[0]) and _is_label(item[1])


def _is_row(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return all(isinstance(x, numbers.Real) for x in item)
    return is_array(item) and len(item.shape) == 1


def _source(item: Any) -> Any:
    if isinstance(item, io.IOBase):
        return item.read()
    return as_array(item) if is_array(item) else item


def _from_array(data: Any, label_count: int | None) -> list[Any] | Array:
    values = as_array(data)
    shape = values.shape
    if values.ndim == 1:
        return values[None] if len(values) else []
    if values.ndim == 2:  # embeddings are real numbers, unless a label for each row says otherwise
        return [values] if values.dtype.kind in "bu" and label_count != len(values) else values
    if values.ndim not in (3, 4):
        raise DataError(f"An array of shape {shape} is not an image, or a batch of images.")
    check_not_normalised(values)
    if values.ndim == 4:
        return list(values)
    if shape[2] <= 4:
        return [values]
    if shape[0] in (3, 4) and label_count != shape[0]:
        if label_count == 1 or not isinstance(data, np.ndarray):  # tensors have channels first
            return [values]
        raise DataError(
            f"An array of shape {shape} could be one image with its channels first, or "
            "several grey ones. Move the channels last, or pass a list of images."
        )
    if shape[2] <= 16 and shape[1] >= 2 * shape[2] and label_count != shape[0]:
        raise DataError(
            f"An array of shape {shape} looks like one image of {shape[2]} bands. Choose one band "
            "or three or, if it is several grey images, pass a list of them."
        )
    return list(values)


@dataclass(frozen=True)
class _Item(Deferred):
    """One image of a data set, which may be too large to hold all at once."""

    data: Any
    index: int

    def fetch(self) -> Any:
        with _FETCHING:  # data sets are written for worker processes, not for threads
            item = self.data[self.index]
        return _source(item[0] if _is_pair(item) else item)


def _from_data_set(data: Any) -> Contents:
    if hasattr(data, "datasets"):  # joined ones, each of which numbers its classes from 0
        each = [_from_data_set(one) for one in data.datasets]
        named = [label for one in each for label in one.labels or []]
        whole = [item for one in each for item in one.items]
        return Contents(whole, named if len(named) == len(whole) else None)
    if hasattr(data, "indices") and hasattr(data, "dataset") and _is_joined(data):
        inner, rows = _from_data_set(data.dataset), list(data.indices)
        chosen = inner.labels and [inner.labels[row] for row in rows]
        return Contents([inner.items[row] for row in rows], chosen)
    plain = all(getattr(data, x, True) is None for x in ("transform", "target_transform"))
    if plain and (samples := getattr(data, "samples", None)) and all(map(_is_pair, samples)):
        # torchvision's folders: the files are read here, with their orientation and their names.
        return Contents([path for path, _ in samples], _named(data, [y for _, y in samples]))
    labels = []
    for index in range(len(data)):
        item = data[index]
        image = item[0] if _is_pair(item) else item
        if not _is_image(image):
            raise _refusal(data, item)
        if is_array(image):
            check_not_normalised(as_array(image))
        labels += [item[1]] if _is_pair(item) else []
    items = [_Item(data, index) for index in range(len(data))]
    return Contents(items, _named(data, labels) if len(labels) == len(items) else None)


def _is_joined(data: Any) -> bool:
    return hasattr(data, "datasets") or (hasattr(data, "dataset") and _is_joined(data.dataset))


def _named(data: Any, labels: list[Any]) -> list[Any]:
    """The labels, with numbers replaced by the data set's names for its classes."""
    while not hasattr(data, "classes") and hasattr(data, "indices") and hasattr(data, "dataset"):
        data = data.dataset  # a subset's
    renumbered = getattr(data, "target_transform", None) is not None
    return _looked_up(labels, None if renumbered else getattr(data, "classes", None))


def _looked_up(labels: list[Any], names: Any) -> list[Any]:
    labels = [label.item() if is_array(label) else label for label in labels]
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        return labels
    return [names[x] if isinstance(x, int) and 0 <= x < len(names) else x for x in labels]


def _from_table(table: Any, images: Place | None) -> Contents:
    if isinstance(table, Mapping):
        heads = list(table)
    else:
        heads = list(table.column_names if hasattr(table, "column_names") else table.columns)
    kind = f"The {type(table).__name__}"
    paths, labels = columns_of([str(head) for head in heads], kind, ids=images is not None)
    if paths < 0 and is_array(table) and as_array(table).dtype.kind in "biuf":
        return Contents(as_array(table))
    if paths < 0 and len(heads) == 1 and not isinstance(table, Mapping):
        paths, labels = 0, -1
    if paths < 0:
        raise DataError(
            f"{kind} has no column of images among {some(heads) or 'its columns'}. "
            "Name the columns 'path' and 'label'."
        )
    items = _column(table, heads[paths])
    if images is not None:
        finder = Finder(images, search=True)
        items = [
            finder.locate(str(x)) if isinstance(x, str | int | os.PathLike) else x for x in items
        ]
    if items and not any(map(_is_image, items)):
        raise _refusal(table, items[0])
    if labels < 0:
        return Contents([_source(item) for item in items])
    features = getattr(table, "features", None)  # Hugging Face keeps the classes' names there
    feature = features.get(heads[labels]) if isinstance(features, dict) else None
    given = _looked_up(_column(table, heads[labels]), getattr(feature, "names", None))
    return Contents([_source(item) for item in items], given)


def _column(table: Any, head: Any) -> list[Any]:
    column = table[head]
    if isinstance(column, _ONE_IMAGE) or not isinstance(column, Iterable):
        raise _refusal(table, column)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)
