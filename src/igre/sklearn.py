"""igre in scikit-learn: a transformer from images to embeddings, and a classifier of those."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from igre.backbones.choice import Asked
from igre.classifier import Classifier
from igre.generators.protocol import Generator
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.rows import LocalRows
from igre.types import Array


class ImageEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer from images to their embeddings, which has nothing to learn.

    `X` is whatever `igre.Classifier.embed` takes, and the arguments are the classifier's.
    """

    def __init__(
        self, backbone: Asked = None, device: str = "auto", precision: str = "auto"
    ) -> None:
        self.backbone = backbone
        self.device = device
        self.precision = precision

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing, since the backbone is frozen."""
        return self

    def transform(self, X: Any) -> Array:
        """The embeddings, of shape (n, d). An unreadable image raises, so rows match labels."""
        return Classifier(self.backbone, device=self.device, precision=self.precision).embed(X)

    @property
    def _n_features_out(self) -> int:
        return int(self.transform([np.zeros((8, 8, 3), np.uint8)]).shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags


class IGREClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose `partial_fit` accepts labels that it has never seen.

    `generator`, `head` and `settings` are those of `igre.Classifier`. Rows are scaled to one
    length, which suits embeddings better than tables of a few measurements.
    """

    def __init__(
        self,
        generator: str | Generator = "factor",
        head: str | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.generator = generator
        self.head = head
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and teach one lesson."""
        return self._teach(X, y, first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Teach one more lesson. `classes` is accepted and not needed."""
        return self._teach(X, y, first=not hasattr(self, "learner_"))

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        probabilities = np.concatenate([chunk for chunk, _ in self.learner_.judge(X)])
        return probabilities[:, self._columns]

    def predict(self, X: Any) -> Array:
        """The best class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _teach(self, X: Any, y: Any, first: bool) -> Self:
        X, y = validate_data(self, X, y, reset=first)
        check_classification_targets(y)
        classes: Array = unique_labels(y) if first else unique_labels(self.classes_, y)
        learner = self._new_learner() if first else self.learner_
        learner.recipe.check_trainable()
        learner.learn(LocalRows.of(X, _names(y)))
        columns = {label: column for column, label in enumerate(learner.decider().labels)}
        self.learner_: Learner = learner
        self.classes_: Array = classes
        self._columns = [columns[name] for name in _names(classes)]
        return self

    def _new_learner(self) -> Learner:
        seed = self.random_state
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31 - 1)
        custom = None if isinstance(self.generator, str) else self.generator
        return Learner(Recipe.of(self.generator, self.head, self.settings, seed), custom)


def _names(labels: Array) -> list[str]:
    """Labels as text, with 1, 1.0 and True as one class."""
    return [label if isinstance(label, str) else str(int(label)) for label in labels.tolist()]
