"""Finding images and classes in a folder, on the disk or in a zip."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from igre.data.archives import Place, Zipped
from igre.data.dataset import Images, Unreadable
from igre.data.filenames import is_litter
from igre.data.images import is_image_or_model
from igre.data.layout import Choice, Layout, LayoutError, check_not_empty, lay_out, with_classes
from igre.errors import DataError
from igre.system.shell import quoted


@dataclass(frozen=True)
class Folder:
    """A folder, and what the folder rules make of its files."""

    place: Place
    layout: Layout

    @classmethod
    def read(cls, place: Place, depth: int = -1) -> "Folder":
        """Look through a folder, and with `depth`, only that many levels below it."""
        failures: list[Unreadable] = []
        layout = lay_out(
            place.listing() if isinstance(place, Zipped) else _walk(place, failures, depth),
            is_data=lambda path: is_image_or_model(place / path),
            show=lambda path: str(place / path),
        )
        return cls(place, replace(layout, unreadable=failures + layout.unreadable))

    def images(self) -> Images:
        """Every image, without labels."""
        check_not_empty(self.layout, self._show)
        return self._images(self.layout)

    def classes(self, classes: str | None, command: str, split: str = "train") -> Images:
        """The images with their folders' names as labels.

        `classes` is "top" or "leaf", and settles nested folders. `command` is what the user ran,
        with `{}` for the data, so that a refusal can show the one that they meant, with `split`.
        """
        wrapped = isinstance(self.place, Zipped) and not self.place.member
        try:
            return self._images(with_classes(self.layout, classes, wrapped, self._show, split))
        except LayoutError as error:
            raise self.refusal(str(error), error.choices, command) from None

    def refusal(self, cause: str, choices: Sequence[Choice], command: str) -> DataError:
        """An error that ends in the commands that the user may have meant."""
        lines = [cause + " You may mean:" * bool(choices)]
        for choice in choices:
            words = quoted(self.place / choice.path, *choice.options)
            lines.append("  " + command.replace("{}", words))
            lines += [f"    gives {choice.outcome}"] * bool(choice.outcome)
        return DataError("\n".join(lines))

    def _show(self, path: str) -> str:
        return str(self.place / path)

    def _images(self, layout: Layout) -> Images:
        sources = [self.place / path for path in layout.images]
        return Images(
            list(sources), layout.labels, [*layout.unreadable], [*layout.notes], str(self.place)
        )


def read_flat(folder: Place) -> Images:
    """Every image below a folder, without labels."""
    return Folder.read(folder).images()


def _walk(
    folder: Path, failures: list[Unreadable], depth: int, above: frozenset[Path] = frozenset()
) -> Iterator[str]:
    """The relative paths below a folder, in name order. A folder's own ends in "/"."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        failures.append(Unreadable(str(folder), error.strerror or str(error)))
        return
    above |= {folder.resolve()}
    for path in entries:
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if access is denied
            yield path.name
        elif depth and not is_litter(path.name):
            real = path.resolve()
            if not any(place.is_relative_to(real) for place in above):  # a link back up
                yield f"{path.name}/"
                yield from (f"{path.name}/{x}" for x in _walk(path, failures, depth - 1, above))
