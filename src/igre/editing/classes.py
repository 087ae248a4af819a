"""Renaming, joining and forgetting classes."""

import copy
from collections.abc import Collection

from igre.editing.log import FORGOTTEN, Log
from igre.editing.photos import Photos
from igre.editing.pieces import Edit, rebuilt
from igre.learning.learner import Learner


def renamed(learner: Learner, log: Log, old: str, new: str) -> Edit:
    """The model with a class under a name that no other has."""
    learner = copy.copy(learner)
    learner.rename(old, new)
    return Edit(learner, log.relabelled(old, new), [])


def joined(learner: Learner, log: Log, photos: Photos, old: str, new: str) -> Edit:
    """The model with two classes as one. A photo that both have counts once."""
    learner.separable("join two classes")
    edit = rebuilt(learner, log, log.relabelled(old, new), [], photos)
    # Their held-out images were marked wrong for telling the two apart badly.
    edit.learner.put({new: edit.learner.holding(new).uncontested()})
    return edit


def forgotten(learner: Learner, log: Log, labels: Collection[str], parts: Collection[str]) -> Edit:
    """The model without some classes. `parts` are all that they ever had."""
    learner.separable("forget a class")
    wanted = log.edited(log.of(labels), marks=dict.fromkeys(parts, FORGOTTEN))
    return rebuilt(learner, log, wanted, [], Photos())
