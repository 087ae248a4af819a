"""What a lesson asks for, and the checks that come before any work."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from igre.data.attributes import Attributes
from igre.data.dataset import Embeddings, Images, Unreadable
from igre.data.names import check_distinct, class_name
from igre.embedding import Parts, unreadable_error
from igre.errors import DataError
from igre.lesson import adapting
from igre.piles import filing
from igre.results import Photo
from igre.storage.model import Model
from igre.types import Arrays


@dataclass(frozen=True)
class Lesson:
    """What is to be taught, and how."""

    parts: Parts
    replace: bool = False
    attributes: Attributes | None = None
    without_images: Collection[str] = ()
    skip_unreadable: bool = False
    adapt: bool = False

    @cached_property
    def labels(self) -> list[str]:
        """The class of each input."""
        return [label for part in self.parts for label in part.labels or []]

    @property
    def relearned(self) -> set[str]:
        """The classes that start from scratch."""
        return set(self.labels) if self.replace else set()

    def photo(self, index: int, other: str | None = None) -> Photo:
        """An input, as a report names it."""
        row = index = int(index)
        for part in self.parts:
            if row < len(part.labels or []):
                break
            row -= len(part.labels or [])
        return Photo(index, part.name(row), self.labels[index], other)

    def spelled_as(self, model: Model) -> "Lesson":
        """The lesson with `a/b` for the folder `a_b`, if the model has that class and not this."""
        known = model.learner.counts
        if not (new := set(self.labels) - known.keys()):
            return self
        meant = {x: label for label, x in filing.folder_names(known).items() if x in new}
        if not meant:
            return self
        parts = [
            replace(part, labels=[meant.get(x, x) for x in part.labels or []])
            if isinstance(part, Images) and part.root is not None
            else part
            for part in self.parts
        ]
        return replace(self, parts=parts)

    def table(self, model: Model) -> Arrays | None:
        """Each class's attributes, in the model's order of columns."""
        return self.attributes.ordered(model.attribute_names) if self.attributes else None


def check(model: Model, lesson: Lesson) -> None:
    """Every check that needs no embedding."""
    learner, names = model.learner, {*lesson.labels, *map(class_name, lesson.without_images)}
    if not names:
        raise DataError("There is nothing to learn. Give images or embeddings.")
    learner.recipe.check_trainable()
    if lesson.adapt:
        adapting.check(model, lesson.parts)
    check_distinct(sorted(names), learner.counts)
    learner.check_attributes(sorted(names), lesson.table(model), lesson.without_images)
    if lesson.replace:
        learner.separable("replace a class")
    given = [part for part in lesson.parts if isinstance(part, Embeddings)]
    model.backbone.origin(given)
    if scaling := learner.scaling:
        for part in given:
            scaling.check(part.values.shape[1])


def check_readable(lesson: Lesson, unreadable: list[Unreadable]) -> None:
    """Refuse unreadable inputs, unless the lesson skips them."""
    if unreadable and not lesson.skip_unreadable:
        raise unreadable_error(unreadable, " Mend them, or pass skip_unreadable=True.")
