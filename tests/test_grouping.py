"""Proposing classes for unlabelled embeddings."""

import numpy as np
import pytest
from helpers import blobs

from igre import Classifier, DataError, SettingsError
from igre.curation import grouping


def partition(rows, labels):
    """The labels in each group, sorted."""
    found = {}
    for one, label in zip(rows, labels, strict=True):
        found.setdefault(one.group, []).append(label)
    return found


def assert_exact(rows, labels):
    found = partition(rows, labels)
    assert None not in found and len(found) == len(set(labels))
    assert all(len(set(members)) == 1 for members in found.values())


@pytest.mark.parametrize("spread", [0.01, 0.3, 0.6])
@pytest.mark.parametrize("sizes", [[20, 20], [5, 5, 5], [40, 25, 12, 6], [12] * 30])
def test_clear_classes_are_found_with_or_without_their_number(sizes, spread):
    values, labels = blobs({f"c{n}": size for n, size in enumerate(sizes)}, 0, 128, spread)
    assert_exact(Classifier().group(values), labels)
    assert_exact(Classifier().group(values, len(sizes)), labels)


def test_groups_are_numbered_by_size_and_list_the_typical_first():
    values, labels = blobs({"small": 10, "large": 20}, width=64)
    values[17] = values[10:].mean(axis=0)
    rows = Classifier().group(values)
    assert partition(rows, labels) == {2: ["small"] * 10, 1: ["large"] * 20}
    assert [one.input for one in rows] == [f"#{row}" for row in range(30)]
    assert rows[17].rank == 1 and sorted(one.rank for one in rows[10:]) == list(range(1, 21))


@pytest.mark.parametrize("classes", ["a", "abc"])
def test_a_photo_that_fits_nowhere_stays_ungrouped(classes):
    values, labels = blobs(dict.fromkeys(classes, 20) | {"odd": 1}, width=128)
    rows = Classifier().group(values)
    assert (rows[-1].group, rows[-1].rank) == (None, None)
    assert_exact(rows[:-1], labels[:-1])


def test_a_model_ignores_in_new_classes_what_varied_in_its_own():
    light = np.random.default_rng(0).normal(size=64)

    def lit(names):
        values, labels = blobs(dict.fromkeys(names, 60), width=64)
        return values + np.resize([4, -4], len(values))[:, None] * light, labels

    model, (values, labels) = Classifier(), lit("xy")
    model.learn(*lit("abcdefgh"))
    assert_exact(model.group(values, 2), labels)
    assert set(partition(Classifier().group(values, 2), labels)[1]) == {"x", "y"}


def test_bursts_are_grouped_by_class_and_not_by_burst():
    values, labels = blobs(dict.fromkeys("abcd", 12), width=128, spread=0.7)
    frames = values.repeat(4, axis=0) + np.random.default_rng(0).normal(0, 0.1, (192, 128))
    assert_exact(Classifier().group(frames), np.repeat(labels, 4))


def test_tiny_and_uniform_piles():
    values, _ = blobs({"a": 40}, width=128)
    model = Classifier()
    assert [one.group for one in model.group(values[:1])] == [None]
    assert [one.group for one in model.group(values[:1], 1)] == [1]
    assert {one.group for one in model.group(values)} == {1}
    assert {one.group for one in model.group(values[:5], 5)} == {1, 2, 3, 4, 5}
    for count in (None, 3):
        assert {one.group for one in model.group(values[[0] * 30], count)} == {1}
    assert [one.group for one in model.group(values[[0, 1, 0, 1, 0]], 4)] == [1, 2, 1, 2, 1]


@pytest.mark.parametrize("count", [0, -1, 2.5, 11, 10**9])
def test_an_impossible_number_of_groups_is_refused(count):
    with pytest.raises(SettingsError, match="groups"):
        Classifier().group(blobs({"a": 10})[0], count)


def test_embeddings_of_another_width_are_refused():
    model = Classifier()
    model.learn(*blobs({"a": 5, "b": 5}))
    for method in (model.group, model.sort):
        with pytest.raises(DataError, match="wide"):
            method(blobs({"a": 10}, width=30)[0])


@pytest.mark.parametrize("classes", [4, 40])
def test_a_pile_larger_than_the_sample_is_grouped_whole(classes, monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 200)
    values, labels = blobs({f"c{n}": 2400 // classes for n in range(classes)}, 0, 300, 0.7)
    assert_exact(Classifier().group(values), labels)


def test_real_products_are_grouped_well(shared):
    data = np.load(shared / "embeddings" / "grocery-dinov2s-train.npz")
    values, labels = data["embeddings"], data["labels"]
    old, model = np.isin(labels, np.unique(labels)[::2]), Classifier()
    model.learn(values[old], labels[old])
    found = partition(model.group(values[~old]), labels[~old])
    found.pop(None, None)
    assert sum(max(map(x.count, set(x))) for x in found.values()) > 0.8 * (~old).sum()
    assert len(found) < 3 * len(set(labels[~old]))
