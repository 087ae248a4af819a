"""One entry point for whatever a user gives as data."""

import os
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from igre.data.archives import Place, Zipped, place_of
from igre.data.arrays import looks_like_picture
from igre.data.containers import unpack
from igre.data.dataset import Embeddings, Images, check_embeddings
from igre.data.embeddings import read_embeddings
from igre.data.exports import TABLES, check_found, read_export
from igre.data.folders import Folder, read_flat
from igre.data.images import is_image
from igre.data.lists import read_list
from igre.data.locating import is_file
from igre.data.names import class_name, class_names
from igre.data.published import read_published
from igre.errors import DataError, SettingsError, some
from igre.system.shell import quoted
from igre.types import Array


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
    images: str | os.PathLike[str] | None = None
    """The folder that holds the images of a list, where the list does not say."""


def read_labelled(data: Any, labels: Any, how: Reading) -> list[Images | Embeddings]:
    """Labelled data from paths, data sets or tables, or from inputs with `labels` beside them."""
    if how.classes not in (None, "top", "leaf"):
        raise SettingsError(f"classes must be 'top' or 'leaf', not {how.classes!r}.")
    if isinstance(data, Images | Embeddings):
        return [data]
    given = _in_order(labels, data)
    contents = unpack(data, None if given is None else len(given), _images_folder(how))
    items = contents.items
    if given is None and contents.labels is None and all(map(_is_path, items)):
        paths = {Path(item).resolve(): Path(item) for item in items}
        return _without_repeats([_read_path(path, how) for path in paths.values()])
    if given is None and how.label is not None:
        _check_one_class("The data", map(str, contents.labels or []))
        if isinstance(items, np.ndarray) and looks_like_picture(items):
            raise DataError(
                f"An array of shape {items.shape} could be one grey image or {len(items)} "
                "embeddings. Put an image in a list, or give embeddings a label each in `labels`."
            )
        given = [how.label] * len(items)
    if (given := contents.labels if given is None else given) is None:
        raise DataError("These inputs have no classes. Give `labels`, or `label=` for one class.")
    if len(given) != len(items):
        raise DataError(
            f"There are {len(items)} inputs but {len(given)} labels. Give one for each."
        )
    part = _in_memory(items)
    part.labels = class_names(given)
    return [part]


def read_unlabelled(
    data: Any, encoding: str = "utf-8", images: str | os.PathLike[str] | None = None
) -> list[Images | Embeddings]:
    """Inputs for prediction, in the order given, with folders, zips and lists opened up."""
    if isinstance(data, Images | Embeddings):
        return [data]
    how = Reading(encoding=encoding, images=images)
    items = unpack(data, images=_images_folder(how)).items
    if isinstance(items, np.ndarray):
        return [_in_memory(items)]
    parts: list[Images | Embeddings] = []
    loose = None
    for item in items:
        if _is_path(item) and (part := _opened_up(Path(item), how, alone=len(items) == 1)):
            parts.append(part)
            loose = None
        else:
            if loose is None:
                parts.append(loose := Images())
            loose.sources.append(item)
    return parts


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _in_order(labels: Any, data: Any) -> list[Any] | None:
    if labels is None:
        return None
    if isinstance(labels, str | Mapping | Set) or not isinstance(labels, Iterable):
        raise DataError(
            "`labels` needs a label for each image, in order. For one class, use `label=`."
        )
    if isinstance(data, set | frozenset):
        raise DataError("A set has no order in which to match `labels`. Give a list.")
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


def _images_folder(how: Reading) -> Place | None:
    if how.images is None:
        return None
    if not (folder := place_of(Path(how.images), how.encoding)).is_dir():
        raise DataError(f"{folder} is not a folder. Give --images the one that holds the images.")
    return folder


def _opened_up(path: Path, how: Reading, alone: bool) -> Images | Embeddings | None:
    """What a folder, a zip, a list or an embeddings file holds, or None for any other path."""
    try:
        place = place_of(path, how.encoding)
        is_folder = place.is_dir()
    except OSError:  # such as a name that is too long, which is reported when it is opened
        return None
    if is_folder:
        return read_flat(place)
    part = _read_container(place, how, labelled=False, txt=alone)
    return Images([place]) if part is None and isinstance(place, Zipped) else part


def _read_path(path: Path, how: Reading) -> Images | Embeddings:
    place = place_of(path, how.encoding)
    if not place.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if place.is_dir():
        return _read_folder(place, how)
    loose = how.label is not None
    part = _read_container(place, how, labelled=not loose, txt=not loose)
    if how.label is not None:
        part = part or Images([place])
        _check_one_class(path, part.labels or [])
        size = len(part.sources if isinstance(part, Images) else part.values)
        part.labels = [class_name(how.label)] * size
    elif part is None or part.labels is None:
        if part is None and not is_image(place):
            raise DataError(
                f"{path} is not data that igre reads. Give a folder or a zip of class folders, "
                "a .csv list of paths and labels, or an .npz file of embeddings."
            )
        where = ("--images", how.images) if how.images else ()
        meant = how.command.replace("{}", quoted(path, *where, "--label", "NAME"))
        raise DataError(f"{path} comes without labels. If it is all one class, run:\n  {meant}")
    return part


def _read_folder(place: Place, how: Reading) -> Images:
    if how.images is not None:
        raise DataError(
            f"--images says where the images of a list are, but {place} is a folder. "
            "Give the list as DATA, or leave --images out."
        )
    if how.label is not None:
        folder = Folder.read(place)
        found = folder.images()
        _check_one_class(place, (x.rpartition("/")[0] or "." for x in folder.layout.images))
        found.labels = [class_name(how.label)] * len(found.sources)
        return found
    if isinstance(place, Path) and (known := read_published(place, how.split)):
        return known
    folder = Folder.read(place)
    listed = None if how.classes else read_export(folder, how.encoding, how.command, how.split)
    return listed or folder.classes(how.classes, how.command, how.split)


def _check_one_class(origin: object, classes: Iterable[str]) -> None:
    if len(distinct := set(classes)) > 1:
        raise DataError(
            f"{origin} holds several classes or folders ({some(sorted(distinct), 5)}), which "
            "--label would make one class. Leave --label out or, if they are one class, give "
            "each folder as DATA."
        )


def _read_container(
    place: Place, how: Reading, *, labelled: bool, txt: bool
) -> Images | Embeddings | None:
    """What a list or an embeddings file holds. Among loose images, a .txt file is not a list."""
    suffix = place.suffix.lower()
    tables = (*TABLES, ".txt") if txt else TABLES
    if suffix not in (".npz", *tables) or not is_file(place) or is_image(place):
        return None
    if suffix == ".npz":
        return read_embeddings(place) if isinstance(place, Path) else None
    listed = read_list(place, how.encoding, labelled, _images_folder(how))
    is_lesson = labelled or how.label is not None
    check_found(place, listed, how.encoding, how.command if is_lesson else None)
    return listed


def _without_repeats(parts: list[Images | Embeddings]) -> list[Images | Embeddings]:
    """Count a file once for a class, however many links or lists lead to it."""
    seen = set()
    for part in parts:
        if isinstance(part, Images) and part.labels is not None:
            listed = zip(part.sources, part.labels, strict=True)
            part.sources, part.labels = [], []
            for source, label in listed:
                if (key := (_identity(source), label)) not in seen:
                    seen.add(key)
                    part.sources.append(source)
                    part.labels.append(label)
    return parts


def _identity(source: Any) -> object:
    if isinstance(source, Path):
        return os.path.realpath(source)
    return source if isinstance(source, Zipped) else id(source)


def _in_memory(items: list[Any] | Array) -> Images | Embeddings:
    if isinstance(items, np.ndarray):
        return Embeddings(check_embeddings(items, "The array of embeddings"))
    return Images(items)
