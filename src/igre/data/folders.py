"""Finding images and classes in folders."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from igre.data.dataset import Images, Unreadable
from igre.data.images import is_image
from igre.data.names import class_name, some
from igre.errors import DataError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "icon\r"}
_CLUTTER |= {".ipynb_checkpoints", ".thumbnails", ".@__thumb"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
# Any other file might be a picture that its owner is about to delete, so it is tried and, if it
# cannot be read, reported.
_SIDECARS = {".txt", ".md", ".json", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".xmp", ".aae"}
_SIDECARS |= {".ini", ".log", ".py", ".ipynb", ".igre", ".npz", "license", "readme"}


def read_flat(folder: Path) -> Images:
    """Every image below a folder, without labels."""
    found = Images()
    found.sources = list(_walk(folder, found))
    if not found.sources:
        causes = some((f"{one.input} ({one.error})" for one in found.unreadable), 3)
        raise DataError(f"{folder} holds no images. Check {causes or 'the path'}.")
    return found


def read_classes(folder: Path, classes: str | None, command: str, split: str = "train") -> Images:
    """The images in a folder of class folders.

    `classes` is "top" or "leaf", and settles nested folders. `command` is what the user ran,
    with `{}` for the data, so that a message can show the command that they meant, with `split`.
    """
    found = read_flat(folder)
    paths = [Path(str(source)) for source in found.sources]
    places = {path: path.relative_to(folder).parts[:-1] for path in paths}
    folders = {parts for parts in places.values() if parts}
    _check_layout(folder, folders, classes, command, split)
    names = {parts: class_name(parts[-1 if classes == "leaf" else 0]) for parts in folders}
    if classes == "leaf":
        _check_leaves(folder, names)
    found.sources = [path for path in paths if places[path]]
    found.labels = [names[places[path]] for path in paths if places[path]]
    found.unreadable += [
        Unreadable(str(path), "outside the class folders, so it has no class")
        for path in paths
        if not places[path]
    ]
    return found


def _check_layout(
    folder: Path, folders: set[tuple[str, ...]], classes: str | None, command: str, wanted: str
) -> None:
    def meant(path: Path, options: str = "") -> str:
        return "\n  " + command.replace("{}", shlex.quote(str(path)) + options)

    if not folders:
        raise DataError(
            f"{folder} holds loose images, not class folders. If they are all one class, run:"
            + meant(folder, " --label NAME")
            + "\nIf it is one of several class folders, give the folder that holds them."
        )
    top = sorted({parts[0] for parts in folders})
    splits = [name for name in top if name.casefold() in _SPLITS]
    # One folder of images named "train" is a class, as in CIFAR-100.
    if len(splits) > 1 or any(parts[0] in splits and len(parts) > 1 for parts in folders):
        choice = next((name for name in splits if name.casefold().startswith(wanted)), splits[0])
        raise DataError(
            f"{folder} holds splits of a data set ({some(splits)}), not classes. You may mean:"
            + meant(folder / choice, f" --classes {classes}" if classes else "")
        )
    if classes is None and any(len(parts) > 1 for parts in folders):
        leaves = sorted({parts[-1] for parts in folders})
        raise DataError(
            f"{folder} has folders inside folders, which can be read in two ways. Choose one:"
            + meant(folder, " --classes top")
            + f"\n    gives {len(top)} classes: {some(top, 5)}"
            + meant(folder, " --classes leaf")
            + f"\n    gives {len(leaves)} classes: {some(leaves, 5)}"
        )


def _check_leaves(folder: Path, names: dict[tuple[str, ...], str]) -> None:
    first: dict[str, tuple[str, ...]] = {}
    for parts, name in sorted(names.items()):
        if name.casefold() in _SPLITS and {"train", "test"} <= set(
            map(str.casefold, names.values())
        ):
            raise DataError(
                f"{folder.joinpath(*parts)} is a split of a data set, not a class. "
                "Give each class's training folder in turn, with --label NAME."
            )
        if first.setdefault(name, parts) != parts:
            raise DataError(
                f"{folder.joinpath(*first[name])} and {folder.joinpath(*parts)} would both be the "
                f"class {name!r}. Rename one or, to join them, give their parent folders as DATA."
            )


def _walk(folder: Path, found: Images, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The image files below a folder, in name order. What is passed over is noted in `found`."""
    real = folder.resolve()
    if any(place.is_relative_to(real) for place in above):  # a link that leads back up
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        found.unreadable.append(Unreadable(str(folder), error.strerror or str(error)))
        return
    empty = True
    for path in entries:
        if path.name.casefold() in _CLUTTER:
            continue
        if path.suffix == ".icloud":  # hidden, but deleting it deletes the photo from iCloud too
            found.unreadable.append(Unreadable(str(path), "not yet downloaded from iCloud"))
            continue
        if path.name.startswith("."):
            # ".22 calibre" may be meant as a class, and its owner is about to delete it.
            if any(map(is_image, path.glob("*"))):
                found.notes.append(f"Skipped the images in the hidden folder {path}.")
            continue
        if path.suffix == ".history" and path.with_suffix("").is_file():  # a model's own
            continue
        if path.is_dir():
            empty = False
            yield from _walk(path, found, above | {real})
        elif (path.suffix or path.name).casefold() in _SIDECARS and not is_image(path):
            found.notes.append(f"Passed over {path}, which is not an image.")
        else:
            empty = False
            yield path
    if empty:
        found.notes.append(f"Skipped the empty folder {folder}.")
