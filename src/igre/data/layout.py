"""The folder rules: which files are images to try, and which class each belongs to.

They see relative paths alone, so a folder, a zip and a drop on the page are all read alike.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from igre.data.dataset import Unreadable
from igre.data.filenames import is_litter, is_media, is_side_file, split_of, splits_among
from igre.data.names import class_name
from igre.errors import DataError, some

MODEL_INSIDE = "an igre model or its history, which would be deleted with this folder"
_HIDDEN = "hidden, since its name or its folder's starts with a dot"
_SORT_FOLDERS = {"known", "unsure", "new"}
_ANNOTATIONS = {"labels", "annotations"}

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Choice:
    """A way out of a refusal: another path to give, and options to give with it."""

    path: str
    options: tuple[str, ...] = ()
    outcome: str = ""


class LayoutError(DataError):
    """Folders that cannot be taken for classes. The message names no command; `choices` may."""

    def __init__(self, message: str, choices: Sequence[Choice] = ()) -> None:
        super().__init__(message)
        self.choices = choices


@dataclass
class Layout:
    """What the files are. Each of `images` and `side_files` is one of the paths as given."""

    images: list[str] = field(default_factory=list)
    labels: list[str] | None = None
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    side_files: list[str] = field(default_factory=list)


def _as_given(path: str) -> str:
    return path or "The folder"


def lay_out(
    paths: Iterable[str],
    is_data: Callable[[str], bool] = lambda path: False,
    show: Callable[[str], str] = _as_given,
) -> Layout:
    """Sort out the paths below one folder. `with_classes` then gives each image its class.

    Args:
        paths: Relative, with "/" between the parts. A folder's own ends in "/", and is needed
            only to have an empty folder noted.
        is_data: Whether a file that its name would let pass holds a picture or a model.
        show: How messages spell a path. The folder itself is "".
    """
    found, entries = Layout(), dict.fromkeys(paths)
    folders: dict[Parts, None] = {}
    used: set[Parts] = set()
    histories: set[str] = set()
    for path in entries:
        parts = tuple(path.split("/"))
        if any(map(is_litter, parts)):
            continue
        name, hidden = parts[-1], any(part.startswith(".") for part in parts)
        if history := _history_around(parts, entries):
            if history not in histories:
                found.unreadable.append(Unreadable(show(history), MODEL_INSIDE))
            histories.add(history)
        elif not name:
            if not hidden:
                folders[parts[:-1]] = None
                used.add(parts[:-2])
            continue
        elif name.casefold().endswith(".igre"):
            found.unreadable.append(Unreadable(show(path), MODEL_INSIDE))
        elif name.endswith(".icloud"):  # deleting it deletes the photo from iCloud too
            found.unreadable.append(Unreadable(show(path), "not yet downloaded from iCloud"))
        elif hidden:
            if not is_media(name) and not is_data(path):
                continue
            found.unreadable.append(Unreadable(show(path), _HIDDEN))
        elif is_side_file(name) and not is_data(path):
            found.side_files.append(path)
            found.notes.append(f"Passed over {show(path)}, which is not an image.")
            continue
        else:  # it might be a picture that its owner is about to delete, so it is tried
            found.images.append(path)
        used.update(parts[:depth] for depth in range(len(parts)))
    found.notes += [
        f"Skipped the empty folder {show('/'.join(parts))}."
        for parts in folders
        if parts not in used
    ]
    return found


def with_classes(
    found: Layout,
    classes: str | None,
    wrapped: bool = False,
    show: Callable[[str], str] = _as_given,
    split: str = "train",
) -> Layout:
    """The images with the classes that their folders name.

    `classes` is "top" or "leaf", and settles nested folders. If `wrapped`, a single folder around
    all the class folders is only their wrapper. `split` is the one to suggest.
    """
    check_not_empty(found, show)
    places = [tuple(path.split("/")[:-1]) for path in found.images]
    base: Parts = ()
    while wrapped and len({parts[:1] for parts in places}) == 1 and max(map(len, places)) > 1:
        base, places = base + places[0][:1], [parts[1:] for parts in places]
    tree = _Tree(base, {parts for parts in places if parts}, show)
    tree.check_sort_output(found.side_files)
    tree.check_splits(classes, split)
    if classes is None:
        tree.check_not_annotated(found.side_files)
    names = tree.names(classes)
    placed = list(zip(found.images, places, strict=True))
    strays = [
        Unreadable(show(path), "outside the class folders, so it has no class")
        for path, parts in placed
        if not parts
    ]
    return replace(
        found,
        images=[path for path, parts in placed if parts],
        labels=[names[parts] for parts in places if parts],
        unreadable=found.unreadable + strays,
    )


def check_not_empty(found: Layout, show: Callable[[str], str] = _as_given) -> None:
    """Refuse a folder with no image to try."""
    if not found.images:
        causes = some((f"{one.input} ({one.error})" for one in found.unreadable), 3)
        raise LayoutError(f"{show('')} holds no images. Check {causes or 'the path'}.")


def _history_around(parts: Parts, entries: dict[str, None]) -> str | None:
    """The path of the model's history that this path is, or lies in."""
    for depth, part in enumerate(parts, 1):
        if part.endswith(".history") and part != ".history":
            path = "/".join(parts[:depth])
            if part.casefold().endswith(".igre.history") or path[: -len(".history")] in entries:
                return path
    return None


@dataclass(frozen=True)
class _Tree:
    """The folders that hold images, relative to `base`."""

    base: Parts
    folders: set[Parts]
    show: Callable[[str], str]

    @property
    def top(self) -> list[str]:
        return sorted({parts[0] for parts in self.folders})

    @property
    def parents(self) -> set[str]:
        return {parts[0] for parts in self.folders if len(parts) > 1}

    def path(self, *parts: str) -> str:
        return "/".join((*self.base, *parts))

    def shown(self, *parts: str) -> str:
        return self.show(self.path(*parts))

    def check_sort_output(self, side_files: list[str]) -> None:
        top, has_log = set(self.top), self.path("sorted.csv") in side_files
        if (has_log and top & _SORT_FOLDERS) or (self.parents and len(top & _SORT_FOLDERS) > 1):
            raise LayoutError(
                f"{self.shown()} is a whole result of sorting, whose folders known, unsure and "
                "new are not classes. Rename each group in new after its class, and teach new. "
                "Teach known too once you have checked it.",
                [Choice(self.path(name)) for name in ("new", "known") if name in top],
            )

    def check_not_annotated(self, side_files: list[str]) -> None:
        inside = (path.split("/")[len(self.base) :] for path in side_files)
        beside = {parts[0] for parts in inside if len(parts) > 1} - set(self.top)
        if len(self.top) == 1 and (found := [x for x in beside if x.casefold() in _ANNOTATIONS]):
            raise LayoutError(
                f"{self.shown()} has its labels in the files of {min(found)}, as data for finding "
                "objects has. Cut the objects out into class folders, or list each image and its "
                "class in a .csv file."
            )

    def check_splits(self, classes: str | None, wanted: str) -> None:
        if splits := splits_among(self.top, self.parents):
            name = next((name for name in splits if split_of(name) == wanted), splits[0])
            raise LayoutError(
                f"{self.shown()} holds splits of a data set ({some(splits)}), not classes. "
                "Give one of them alone.",
                [Choice(self.path(name), ("--classes", classes) if classes else ())],
            )

    def names(self, classes: str | None) -> dict[Parts, str]:
        """Each folder's class."""
        if not self.folders:
            raise LayoutError(
                f"{self.shown()} holds loose images, not class folders. If it is one of several "
                "class folders, give the folder that holds them. If they are all one class, "
                "name it.",
                [Choice(self.path(), ("--label", "NAME"))],
            )
        if classes is None and self.parents:
            levels = {"top": self.top, "leaf": sorted({parts[-1] for parts in self.folders})}
            raise LayoutError(
                f"{self.shown()} has folders inside folders ({some(sorted(self.parents), 3)}), "
                "so either the outer or the inner ones could be the classes.",
                [
                    Choice(
                        self.path(),
                        ("--classes", level),
                        f"{len(x)} class{'es' * (len(x) > 1)}: {some(x, 5)}",
                    )
                    for level, x in levels.items()
                ],
            )
        level = -1 if classes == "leaf" else 0
        names = {parts: class_name(parts[level]) for parts in sorted(self.folders)}
        if groups := sorted({x for x in names.values() if re.fullmatch(r"group-\d\d+", x)}):
            raise LayoutError(
                f"{self.shown()} holds groups that have no name yet ({some(groups)}). "
                "Rename each of these folders after its class, or move it out."
            )
        if classes == "leaf":
            self._check_leaves(names)
        return names

    def _check_leaves(self, names: dict[Parts, str]) -> None:
        splits = splits_among(set(names.values()))
        first: dict[str, Parts] = {}
        for parts, name in names.items():
            if name in splits:
                raise LayoutError(
                    f"{self.shown(*parts)} is a split of a data set, not a class. "
                    "Give each class's training folder in turn, with the name of its class."
                )
            if first.setdefault(name, parts) != parts:
                raise LayoutError(
                    f"{self.shown(*first[name])} and {self.shown(*parts)} would both be the class "
                    f"{name!r}. Rename one or, to join them, give their parent folders."
                )
