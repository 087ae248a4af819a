"""Random lives of two copies of a model, against a reference that keeps every row."""

import shutil
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from helpers import blobs, labels_of
from hypothesis import given, settings
from hypothesis import strategies as st

from igre import Classifier, ModelFileError
from igre.learning.scaling import Scaling

ROWS = {name: blobs({name: 12}, spread=1)[0] for name in "abc"}
PROBES = blobs(dict.fromkeys("abc", 30), seed=9, spread=2)[0]


@dataclass
class Reference:
    """Each lesson's rows by class, under the lesson's id."""

    parts: dict = field(default_factory=dict)
    turns: Counter = field(default_factory=Counter)
    forgotten: set = field(default_factory=set)

    def live(self):
        return {
            key: rows
            for key, rows in self.parts.items()
            if self.turns[key] % 2 == 0 and key not in self.forgotten
        }

    def rows(self, name):
        return [row for (_, label), rows in self.live().items() if label == name for row in rows]

    def copy(self):
        return Reference(dict(self.parts), self.turns.copy(), set(self.forgotten))


def learn(path, reference, side, chosen):
    # Each copy has photos of its own, since two copies cannot know of each other's.
    rows = {name: sorted({2 * n + side for n in numbers}) for name, numbers in chosen.items()}
    with Classifier.editing(path) as model:
        report = model.learn(
            np.concatenate([ROWS[x][each] for x, each in rows.items()]),
            [x for x, each in rows.items() for _ in each],
        )
    fresh = {x: [row for row in each if row not in reference.rows(x)] for x, each in rows.items()}
    reference.parts |= {(report.change, name): each for name, each in fresh.items() if each}


def undo(path, reference, number):
    history = Classifier.history(path)
    lessons = {key[0] for key in reference.live()}
    if not (ids := [x["id"] for x in history if x["id"] in lessons]):
        return
    try:
        Classifier.undo(path, change := ids[number % len(ids)])
    except ModelFileError:
        assert any(one["kind"] == "merge" for one in history)
        return
    reference.turns.update(key for key in reference.live() if key[0] == change)


def merge(path, reference, other_path, other):
    forgotten = reference.forgotten | other.forgotten
    with Classifier.editing(path) as model:
        model.merge(other_path)
    kept = {}
    for side in (reference, other):
        gone = {name for change, name in side.live() if (change, name) in forgotten}
        kept |= {key: rows for key, rows in side.live().items() if key[1] not in gone}
    reference.parts, reference.forgotten = kept, forgotten
    reference.turns |= other.turns


STEP = st.one_of(
    st.tuples(
        st.just("learn"),
        st.dictionaries(st.sampled_from("abc"), st.sets(st.integers(0, 5), min_size=1), min_size=1),
    ),
    st.tuples(st.just("undo"), st.integers(0, 5)),
    st.tuples(st.just("forget"), st.sampled_from("abc")),
    st.tuples(st.just("merge"), st.none()),
    st.tuples(st.just("copy"), st.none()),
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), STEP), min_size=4, max_size=14))
def test_any_life_gives_the_classes_of_the_rows_that_are_left(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("life")
    paths, references = [folder / "0.igre", folder / "1.igre"], [Reference(), Reference()]
    Classifier().save(paths[0])
    learn(paths[0], references[0], 0, {"a": {0, 1}, "b": {0}})
    for side, (action, argument) in [(1, ("copy", None)), *steps]:
        path, reference = paths[side], references[side]
        if action == "learn":
            learn(path, reference, side, argument)
        elif action == "undo":
            undo(path, reference, argument)
        elif action == "merge":
            merge(path, reference, paths[1 - side], references[1 - side])
        elif action == "copy":
            shutil.copy(paths[1 - side], path)
            shutil.rmtree(f"{path}.history", ignore_errors=True)
            shutil.copytree(f"{paths[1 - side]}.history", f"{path}.history")
            reference = references[side] = references[1 - side].copy()
        elif reference.rows(argument):
            with Classifier.editing(path) as model:
                model.forget(argument)
            reference.forgotten |= {key for key in reference.live() if key[1] == argument}
        model = Classifier.load(path)
        assert model.classes == {x: len(reference.rows(x)) for x in "abc" if reference.rows(x)}
        for name in model.classes:
            expected = Scaling(24, False).apply(ROWS[name][reference.rows(name)]).mean(axis=0)
            np.testing.assert_allclose(
                model.learner.holding(name).summary.mean, expected, atol=1e-5
            )


@settings(max_examples=25)
@given(
    st.lists(
        st.dictionaries(st.sampled_from("abc"), st.integers(1, 9), min_size=1),
        min_size=2,
        max_size=6,
    ),
    st.lists(st.integers(0, 5), max_size=6),
)
def test_lessons_taken_back_and_put_back_in_any_order_leave_the_model_of_the_others(
    tmp_path_factory, lessons, turns
):
    path, model = tmp_path_factory.mktemp("undo") / "model.igre", Classifier()
    ids = [
        model.learn(*blobs(counts, seed, spread=1)).change for seed, counts in enumerate(lessons)
    ]
    model.save(path)
    standing = [True] * len(lessons)
    for number in (turn % len(lessons) for turn in turns):
        ids[number], standing[number] = Classifier.undo(path, ids[number]), not standing[number]
    twin = Classifier()
    for seed in np.flatnonzero(standing):
        twin.learn(*blobs(lessons[seed], seed, spread=1))
    assert Classifier.load(path).classes == twin.classes
    if twin.classes:
        assert labels_of(Classifier.load(path), PROBES) == labels_of(twin, PROBES)


@pytest.mark.parametrize("with_histories", [True, False])
def test_copies_that_are_corrected_and_merged_daily_keep_true_counts(run, tmp_path, with_histories):
    shop, one = tmp_path / "shop.igre", Classifier()
    one.learn(*blobs(dict.fromkeys("abc", 16), spread=1))
    one.save(shop)
    for day in range(1, 21):
        copies = [shutil.copy(shop, tmp_path / f"{name}.igre") for name in ("till", "store")]
        for seed, path in enumerate(copies, 2 * day):
            correction = blobs({"a": 1}, seed, spread=1)
            one.learn(*correction)
            with Classifier.editing(path) as model:
                model.learn(*correction)
            if not with_histories:
                shutil.rmtree(f"{path}.history")
        assert (
            "Combined, with this many more images: a (1)"
            in run("merge", *copies, "-o", shop, "--force").out
        )
    merged = Classifier.load(shop)
    assert merged.classes == one.classes == {"a": 56, "b": 16, "c": 16}
    assert merged.learner.records["a"].evidence.held == pytest.approx(16, abs=2)
    same = np.mean(np.array(labels_of(merged, PROBES)) == labels_of(one, PROBES))
    assert same >= (0.98 if with_histories else 0.93)
