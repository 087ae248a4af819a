"""A model in memory, with the changes that it has had and the files that it has seen."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from igre.backbones.choice import BackboneChoice
from igre.backbones.spec import BackboneSpec
from igre.editing.change import Change, Kind, recent, scrubbed
from igre.editing.log import Log, new_id
from igre.editing.photos import Photos
from igre.editing.pieces import Edit, changed_classes, pieces_of
from igre.learning.learner import Learner
from igre.storage.format import Contents, Header
from igre.storage.history import History
from igre.types import Progress


@dataclass(eq=False, repr=False)
class Model:
    """The state behind a `Classifier`. Changes replace its members, so a shallow copy is safe."""

    learner: Learner
    backbone: BackboneChoice
    progress: Progress
    log: Log = field(default_factory=Log)
    attribute_names: list[str] | None = None
    made: list[Change] = field(default_factory=list)
    """The changes since it was created or read, newest first."""
    photos: Photos = field(default_factory=Photos)
    """The fingerprints that came with those changes."""
    seen: dict[Path, Header] = field(default_factory=dict)
    """What each file held when this model read or wrote it, the latest last."""


def take_on(model: Model, contents: Contents) -> None:
    """Give a model new contents."""
    model.learner, model.log, spec, model.attribute_names = contents
    model.backbone.recorded = spec or model.backbone.recorded
    model.backbone.settled = model.learner.scaling is not None
    model.learner.early_width = spec.early_width if spec else 0


def contents(model: Model) -> Contents:
    """What a model's file would hold."""
    return Contents(model.learner, model.log, model.backbone.recorded, model.attribute_names)


def apply(
    model: Model, edit: Edit, kind: Kind, spec: BackboneSpec | None = None, **facts: Any
) -> Change:
    """Make a finished change the model's state. `facts` are further fields of the `Change`."""
    change = Change.between(model.log, edit.log, new_id(), kind)
    if kind == "forget":
        change = replace(change, before=[])
    elif model.learner.recipe.is_separable:
        changed = changed_classes(model.log, edit.log)
        pieces = {x.parts: x for x in (*edit.used, *pieces_of(model.learner, model.log, changed))}
        for standing in pieces_of(edit.learner, edit.log, changed):  # the model itself holds these
            pieces.pop(standing.parts, None)
        change = replace(change, pieces=list(pieces.values()))
    else:
        change = replace(change, is_whole=True)
    change = replace(change, is_first=not model.seen and not model.made, **facts)
    model.made = recent([change, *model.made])
    spec = spec or model.backbone.recorded
    take_on(model, Contents(edit.learner, edit.log, spec, model.attribute_names))
    return change


def last_file(model: Model) -> History | None:
    """The history of the file that a model last read or wrote."""
    return History(*next(reversed(model.seen.items()))) if model.seen else None


def unsaved(model: Model, header: Header | None) -> list[Change]:
    """The model's changes that a file with this header lacks."""
    saved = {listing.id for listing in header.changes} if header else set()
    return list(itertools.takewhile(lambda change: change.id not in saved, model.made))


def changes_of(model: Model, in_full: bool = False) -> list[Change]:
    """A model's recent changes, saved or not, newest first."""
    if not (history := last_file(model)):
        return model.made
    return with_saved(unsaved(model, history.header), history.changes(in_full))


def with_saved(new: list[Change], saved: list[Change]) -> list[Change]:
    """New changes and older ones, from which any class that the new ones forgot is erased."""
    parts = {part for change in new if change.kind == "forget" for part in change.marks}
    return recent([*new, *(scrubbed(saved, parts) if parts else saved)])


def photos_of(model: Model) -> Photos:
    """The fingerprints of all that a model is known to have been taught."""
    history = last_file(model)
    return model.photos | history.photos() if history else model.photos


def version(model: Model, path: Path) -> str | None:
    """The checksum that a file had when the model last read or wrote it."""
    header = model.seen.get(path.resolve())
    return header.checksum if header else None
