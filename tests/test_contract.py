"""What every generator and head must do."""

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, labels_of
from sklearn.utils.estimator_checks import check_estimator

import igre
from igre.heads.replay import REPLAY_HEADS


class Gaussians:
    """A researcher's own generator."""

    def __init__(self):
        self.means = {}

    @property
    def labels(self):
        return list(self.means)

    def learn(self, lesson, rng, progress):
        self.means |= {label: rows.mean(axis=0) for label, rows in lesson.items()}

    def sample(self, label, count, rng):
        return self.means[label] + rng.normal(0, 0.3, (count, len(self.means[label])))

    def state(self):
        return {"means": np.array(list(self.means.values())).T}  # not contiguous, on purpose

    def restore(self, labels, state):
        self.means = dict(zip(labels, state["means"].T, strict=True))


RECIPES = {
    "factor-bayes": {},
    **{f"factor-{head}": {"head": head, "settings": {"head_replay": 60}} for head in REPLAY_HEADS},
    **{f"abp-{h}": {"generator": "abp", "head": h, "settings": QUICK_ABP} for h in REPLAY_HEADS},
    "abp-thesis": {"generator": "abp", "settings": {"preset": "thesis", "latent_size": 4}},
    "custom": {"generator": Gaussians()},
}
LESSONS = [blobs({"a": 12, "b": 30}), blobs({"c": 8, "a": 15}, seed=1)]
PROBES = blobs(dict.fromkeys("abc", 5), seed=9, spread=1)[0]


@pytest.fixture(params=RECIPES.values(), ids=RECIPES)
def recipe(request):
    return request.param


def taught(recipe, lessons, seed=0):
    model = igre.Classifier(**recipe, seed=seed)
    for lesson in lessons:
        model.learn(*lesson)
    return model


def test_a_seed_fixes_the_model_and_saving_does_not_disturb_it(recipe, tmp_path):
    whole = taught(recipe, LESSONS, seed=3)
    assert taught(recipe, LESSONS, seed=3).predict(PROBES) == whole.predict(PROBES)
    taught(recipe, LESSONS[:1], seed=3).save(tmp_path / "model.igre")
    resumed = igre.Classifier.load(tmp_path / "model.igre", generator=recipe.get("generator"))
    resumed.learn(*LESSONS[1])
    assert resumed.predict(PROBES) == whole.predict(PROBES)
    assert resumed.classes == {"a": 27, "b": 30, "c": 8}
    assert labels_of(resumed, resumed.sample("c", 20)).count("c") >= 18


@pytest.mark.parametrize(
    ("counts", "spread"),
    [
        pytest.param({"a": 10}, 0.3, id="one class"),
        pytest.param({"a": 10, "b": 10}, 0.3, id="two classes"),
        pytest.param({"a": 1, "b": 1, "c": 1}, 0.3, id="one image a class"),
        pytest.param({"a": 10, "b": 10}, 0, id="identical images"),
        pytest.param({"a": 5, "b": 500}, 0.3, id="5 beside 500"),
    ],
)
def test_awkward_lessons_give_sensible_predictions(recipe, counts, spread):
    model = taught(recipe, [blobs(counts, spread=spread)])
    embeddings, truth = blobs(dict.fromkeys(counts, 10), seed=1, spread=spread)
    answers = model.predict(embeddings)
    assert [one.label for one in answers] == truth
    for one in answers:
        assert np.isfinite(one.novelty) and one.confidence > 1 / (len(counts) + 1e-9)
        assert sum(score for _, score in one.top) == pytest.approx(1)
    assert not any(one.known for one in model.predict(blobs({"stranger": 10})[0]))


@pytest.mark.parametrize(
    "settings", [None, QUICK_ABP | {"calibrate": False}], ids=["factor", "abp"]
)
def test_the_estimator_passes_scikit_learns_checks(settings):
    estimator = igre.sklearn.IGREClassifier("abp" if settings else "factor", settings=settings)
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_partial_fit_accepts_labels_that_it_has_never_seen():
    estimator, numbers = igre.sklearn.IGREClassifier(), {"a": 10, "b": 9, "c": -1}
    for embeddings, labels in LESSONS:
        estimator.partial_fit(embeddings, [numbers[label] for label in labels])
    embeddings, truth = blobs(dict.fromkeys("abc", 3), seed=5)
    assert estimator.classes_.tolist() == [-1, 9, 10]
    assert estimator.predict(embeddings).tolist() == [numbers[label] for label in truth]
    assert estimator.predict_proba(embeddings)[0].argmax() == 2
