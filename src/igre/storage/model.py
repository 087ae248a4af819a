"""A model in memory: what a file is read into and written from."""

from dataclasses import dataclass, field
from pathlib import Path

from igre.backbones.choice import BackboneChoice
from igre.backbones.spec import BackboneSpec
from igre.learning.learner import Learner
from igre.storage.log import Entry
from igre.types import Progress


@dataclass(eq=False, repr=False)
class Model:
    """The state behind a `Classifier`."""

    learner: Learner
    backbone: BackboneChoice
    progress: Progress
    lessons: list[Entry] = field(default_factory=list)
    attribute_names: list[str] | None = None
    checksums: dict[Path, str] = field(default_factory=dict)
    """What each file held when this model last read or wrote it."""
    erased: set[Path] | None = None
    """After a class was forgotten: the files whose history has been erased since."""
    modified: bool = False


def apply(
    model: Model, learner: Learner, log: list[Entry], spec: BackboneSpec | None = None
) -> None:
    """Make a finished change the model's state."""
    model.learner, model.lessons, model.modified = learner, log, True
    model.backbone.recorded = spec or model.backbone.recorded
    model.backbone.settled = learner.scaling is not None
