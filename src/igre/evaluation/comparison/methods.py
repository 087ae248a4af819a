"""The methods that `benchmark` compares, behind one interface."""

import importlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Protocol, cast

import cloudpickle
import numpy as np

from igre.editing.log import Log
from igre.errors import SettingsError
from igre.generators.abp_settings import PRESETS
from igre.generators.protocol import Generator
from igre.heads.replay import WITHOUT_NOISE, check_trainable
from igre.learning.learner import Learner
from igre.learning.parsing import build, typed
from igre.learning.recipe import Recipe, setting_names
from igre.learning.rows import LocalRows
from igre.storage import format
from igre.system.extras import require
from igre.types import Array, Arrays

IGRE_METHODS = ("factor", "abp", "abp-thesis")
_BASELINES = {
    "finetune": "gradient:Finetune",
    "joint": "gradient:Joint",
    "ewc": "gradient:Ewc",
    "icarl": "icarl:Icarl",
    "ncm": "statistics:NearestMean",
    "slda": "statistics:StreamingLda",
    "fecam": "statistics:Fecam",
    "ranpac": "statistics:Ranpac",
    "vae": "generative:Vae",
    "gan": "generative:Gan",
}
_WITHOUT_TORCH = ("factor", "ncm", "slda", "fecam", "ranpac")
METHODS = (*IGRE_METHODS, *_BASELINES)


class Method(Protocol):
    """A class-incremental learner.

    Labels are the integers 0, 1, ... in the order in which classes arrive. The constructor is
    given `seed`, and any setting, that it names as a parameter. A `state_bytes()` method is
    optional; without one, the size of the pickled object is reported.
    """

    def learn(self, embeddings: Array, labels: Array) -> None:
        """Learn one task, from float32 embeddings of shape (n, d)."""

    def predict(self, embeddings: Array) -> Array:
        """A label for each embedding, among all classes so far."""


class IgreMethod:
    """igre's own learner as a `Method`."""

    def __init__(self, learner: Learner, attributes: Arrays | None = None) -> None:
        self.learner, self.attributes = learner, attributes

    def learn(self, embeddings: Array, labels: Array) -> None:
        """Teach a lesson, and rebuild the head."""
        self.learner.learn(LocalRows.of(embeddings, list(map(str, labels))), self.attributes)
        self.learner.decider()

    def predict(self, embeddings: Array) -> Array:
        """A label for each embedding."""
        return self.learner.predict(embeddings).astype(int)

    def state_bytes(self) -> int:
        """The arrays and the metadata that a model file would hold."""
        metadata, arrays = format.fields_of(format.Contents(self.learner, Log(), None, None))
        return len(json.dumps(metadata)) + sum(array.nbytes for array in arrays.values())


@dataclass(frozen=True)
class Entrant:
    """A method with its settings checked, ready to be made anew for each seed."""

    name: str
    head: str | None
    settings: dict[str, Any]
    """Those of the user's settings that this method has."""
    kind: Any
    """The class of a method that is not igre's own."""

    @classmethod
    def of(cls, method: str | type, head: str | None, settings: Mapping[str, Any]) -> "Entrant":
        """Look a method up, by name or as package.module:Class, or take a class as it is."""
        name = method if isinstance(method, str) else f"{method.__module__}:{method.__name__}"
        if name in METHODS and name not in _WITHOUT_TORCH:
            require("torch", f"The method {name}")
        if name in IGRE_METHODS:
            check_trainable(head or "")
            kind, keys = None, setting_names(name.partition("-")[0], head)
        else:
            kind = _checked(name, _find(name) if isinstance(method, str) else method)
            keys = set(inspect.signature(kind.Settings if name in _BASELINES else kind).parameters)
        entrant = cls(
            name, head, {key: value for key, value in settings.items() if key in keys}, kind
        )
        entrant.resolved()
        if name not in METHODS:
            entrant.make(0, None, "cpu")
        return entrant

    def resolved(self) -> dict[str, Any]:
        """Every setting, with the defaults filled in."""
        if self.name in IGRE_METHODS:
            recipe = self._recipe(0)
            return {"head": recipe.head} | recipe.settings
        if self.name in _BASELINES:
            return asdict(build(self.kind.Settings, self.settings))
        return self.settings

    def make(
        self, seed: int, attributes: Arrays | None, device: str, early_width: int = 0
    ) -> Method:
        """An untaught instance. Only the `abp` methods use `attributes`, keyed by label."""
        if self.name in IGRE_METHODS:
            learner = Learner(self._recipe(seed), device=device)
            learner.early_width = early_width
            return IgreMethod(learner, attributes if self.name != "factor" else None)
        kind = self.kind
        if self.name in _BASELINES:
            made = kind(build(kind.Settings, self.settings), seed)
        else:
            seeded = {"seed": seed} if "seed" in inspect.signature(kind).parameters else {}
            try:
                made = kind(**seeded | {key: typed(value) for key, value in self.settings.items()})
            except TypeError as error:
                raise SettingsError(
                    f"Cannot make {self.name}: {error}. Give values with --set."
                ) from error
        if isinstance(made, Generator):  # it gets the head that abp-thesis has
            check_trainable("linear")
            return IgreMethod(
                Learner(Recipe.of(made, None, {"calibrate": False} | WITHOUT_NOISE, seed), made)
            )
        return cast(Method, made)

    def differences(self, classes: int, tasks: int) -> list[str]:
        """How an `abp` method's settings differ from those published for the nearest scenario."""
        if not self.name.startswith("abp"):
            return []
        family = "cifar10" if classes <= 10 else "cifar100" if classes <= 200 else "imagenet"
        options = [name for name in PRESETS if name.startswith(family + "-")]
        nearest = min(options, key=lambda name: abs(int(name.split("-")[1]) - tasks))
        given = self.settings.get("preset", "thesis")
        preset = nearest if given == "thesis" else given
        used, published = self.resolved(), PRESETS[preset] | {"head": "linear"}
        return [
            f"{key}={'auto' if used[key] is None else used[key]} ({preset}: {value})"
            for key, value in published.items()
            if used[key] != value
        ] + ["embeddings scaled and standardised", "linear output layer"]

    def _recipe(self, seed: int) -> Recipe:
        thesis = {"preset": "thesis", "calibrate": False} if self.name == "abp-thesis" else {}
        return Recipe.of(self.name.partition("-")[0], self.head, thesis | self.settings, seed)


def state_bytes(method: Method) -> int:
    """What a method stores between tasks."""
    measure = getattr(method, "state_bytes", None)
    return int(measure() if callable(measure) else measure or len(cloudpickle.dumps(method)))


def checked_predictions(method: Method, embeddings: Array) -> Array:
    """A method's labels, which a researcher's own method might give in another shape."""
    labels = np.asarray(method.predict(embeddings))
    if labels.shape != (len(embeddings),) or labels.dtype.kind not in "iuf":
        raise SettingsError(
            f"{type(method).__name__}.predict must give one integer label for each of "
            f"{len(embeddings)} embeddings, not {labels.dtype} of shape {labels.shape}."
        )
    return labels


def _find(name: str) -> Any:
    path = f"{__package__}.baselines.{_BASELINES[name]}" if name in _BASELINES else name
    module, _, attribute = path.partition(":")
    if not attribute or not all(part.isidentifier() for part in module.split(".")):
        raise SettingsError(
            f"Unknown method {name!r}. Use {', '.join(METHODS)} or package.module:Class."
        )
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"Cannot import the method {name}: {error}. Check PYTHONPATH."
        ) from error


def _checked(name: str, kind: Any) -> Any:
    needs = (("learn", "predict"), ("learn", "sample", "state", "restore"))
    if not any(all(hasattr(kind, member) for member in members) for members in needs):
        raise SettingsError(
            f"{name} needs the methods learn(embeddings, labels) and predict(embeddings), "
            "or all those of igre.Generator."
        )
    return kind
