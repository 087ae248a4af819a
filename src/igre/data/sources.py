"""One entry point for whatever a user gives as data."""

import io
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from igre.data.dataset import Embeddings, Images, check_embeddings
from igre.data.embeddings import read_embeddings
from igre.data.folders import read_classes, read_flat
from igre.data.images import is_image
from igre.data.lists import read_list
from igre.data.names import class_name, class_names, some
from igre.data.published import read_published
from igre.errors import DataError, SettingsError

_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Reading:
    """How to read paths as labelled data."""

    label: str | None = None
    """One class for all the images."""
    classes: str | None = None
    """For nested folders: "top" or "leaf"."""
    encoding: str = "utf-8"
    split: str = "train"
    """The part to take from a published data set."""
    command: str = "igre learn MODEL {}"
    """The user's command with `{}` for the data, for messages that suggest another."""


def read_labelled(data: Any, labels: Any, how: Reading) -> list[Images | Embeddings]:
    """Labelled data from paths, or from images or embeddings with `labels` beside them."""
    if how.classes not in (None, "top", "leaf"):
        raise SettingsError(f"classes must be 'top' or 'leaf', not {how.classes!r}.")
    if isinstance(data, Images | Embeddings):
        return [data]
    if isinstance(labels, str | Mapping | Set) or not isinstance(labels, Iterable | None):
        raise DataError(
            "`labels` needs a label for each image, in order. For one class, use `label=`."
        )
    items = data if _is_matrix(data) else _as_list(data)
    if labels is None and all(isinstance(item, str | os.PathLike) for item in items):
        paths = {Path(item).resolve(): Path(item) for item in items}
        return _without_repeats([_read_path(path, how) for path in paths.values()])
    if labels is None and how.label is None:
        raise DataError("These inputs have no classes. Give `labels`, or `label=` for one class.")
    given = [how.label] * len(items) if labels is None else _plain(labels)
    if len(given) != len(items):
        raise DataError(
            f"There are {len(items)} inputs but {len(given)} labels. Give one for each."
        )
    part = _in_memory(items)
    part.labels = class_names(given)
    return [part]


def read_unlabelled(data: Any, encoding: str = "utf-8") -> list[Images | Embeddings]:
    """Inputs for prediction, in the order given, with folders and lists opened up."""
    if isinstance(data, Images | Embeddings):
        return [data]
    items = data if _is_matrix(data) else _as_list(data)
    if _is_matrix(items):
        return [_in_memory(items)]
    parts: list[Images | Embeddings] = []
    loose = None
    for item in items:
        if isinstance(item, str | os.PathLike) and (
            part := _opened_up(Path(item), encoding, alone=len(items) == 1)
        ):
            parts.append(part)
            loose = None
        else:
            if loose is None:
                parts.append(loose := Images())
            loose.sources.append(item)
    return parts


def _opened_up(path: Path, encoding: str, alone: bool) -> Images | Embeddings | None:
    """What a folder, a list or an embeddings file holds, or None for any other path."""
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises if the name is too long
        return None
    if path.is_dir():
        return read_flat(path)
    return _read_container(path, encoding, labelled=False, txt=alone)


def _read_path(path: Path, how: Reading) -> Images | Embeddings:
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    loose = how.label is not None
    part = _read_container(path, how.encoding, labelled=not loose, txt=not loose)
    if how.label is not None:
        part = part or (read_flat(path) if path.is_dir() else Images([path]))
        sources = part.sources if isinstance(part, Images) and path.is_dir() else []
        folders = {Path(str(source)).parent.relative_to(path) for source in sources}
        if len(classes := set(part.labels or map(str, folders))) > 1:
            raise DataError(
                f"{path} holds several classes or folders ({some(sorted(classes), 5)}), which "
                "--label would make one class. Leave --label out or, if they are one class, give "
                "each folder as DATA."
            )
        size = len(part.sources if isinstance(part, Images) else part.values)
        part.labels = [class_name(how.label)] * size
    elif path.is_dir():
        part = read_published(path, how.split) or read_classes(
            path, how.classes, how.command, how.split
        )
    elif part is None or part.labels is None:
        if part is None and not is_image(path):
            raise DataError(
                f"{path} is not data that igre reads. Give a folder of class folders, "
                "a .csv list of paths and labels, or an .npz file of embeddings."
            )
        meant = how.command.replace("{}", f"{shlex.quote(str(path))} --label NAME")
        raise DataError(f"{path} comes without labels. If it is all one class, run:\n  {meant}")
    return part


def _read_container(
    path: Path, encoding: str, *, labelled: bool, txt: bool
) -> Images | Embeddings | None:
    """What a list or an embeddings file holds. Among loose images, a .txt file is not a list."""
    suffix = path.suffix.lower()
    tables = (*_TABLES, ".txt") if txt else _TABLES
    if suffix not in (".npz", *tables) or not path.is_file() or is_image(path):
        return None
    return read_embeddings(path) if suffix == ".npz" else read_list(path, encoding, labelled)


def _without_repeats(parts: list[Images | Embeddings]) -> list[Images | Embeddings]:
    """Count a file once for a class, however many links or lists lead to it."""
    seen = set()
    for part in parts:
        if isinstance(part, Images) and part.labels is not None:
            listed = zip(part.sources, part.labels, strict=True)
            part.sources, part.labels = [], []
            for source, label in listed:
                key = (os.path.realpath(source) if isinstance(source, Path) else id(source), label)
                if key not in seen:
                    seen.add(key)
                    part.sources.append(source)
                    part.labels.append(label)
    return parts


def _is_matrix(data: Any) -> bool:
    """Whether the data is rows of embeddings. A grey image must therefore come inside a list."""
    if isinstance(data, list):
        return bool(data) and all(
            isinstance(row, list | np.ndarray) and np.ndim(row) == 1 for row in data
        )
    return hasattr(data, "shape") and len(data.shape) == 2


def _as_list(data: Any) -> list[Any]:
    one_array = isinstance(data, np.ndarray) and (
        (data.ndim == 3 and data.shape[2] <= 4) or (data.ndim == 1 and data.dtype.kind in "iuf")
    )
    if isinstance(data, np.ndarray) and data.ndim == 3 and not one_array and len(data) in (3, 4):
        raise DataError(
            f"An array of shape {data.shape} could be one image with its channels first, or "
            "several grey ones. Move the channels last, or pass a list of images."
        )
    single = one_array or isinstance(data, str | bytes | os.PathLike | Image.Image | io.IOBase)
    items = [data] if single or not isinstance(data, Iterable) else list(data)
    return [item.read() if isinstance(item, io.IOBase) else item for item in items]


def _in_memory(items: Sequence[Any]) -> Images | Embeddings:
    if _is_matrix(items):
        return Embeddings(check_embeddings(items, "The array of embeddings"))
    return Images(list(items))


def _plain(labels: Any) -> list[Any]:
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)
