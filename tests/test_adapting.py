"""Adapting the backbone to a first lesson."""

import copy
import io
import os
import shutil
import time
from functools import partial

import numpy as np
import onnxruntime
import pytest
from helpers import blobs, write_blobs, write_photos
from PIL import Image

import igre
from igre.backbones import graphs, retention, store
from igre.backbones.adaptation import changed_weights
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings
from igre.data.images import read_pixels
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.rows import LocalRows
from igre.learning.tuned import Split
from igre.lesson import adapting, verdict
from igre.system import extras
from igre.types import silent

SMALL = BackboneSpec.of_built_in("small")


def write_patterns(folder, names, count=8):
    """Classes of coarse random pictures, each a scene of its own."""
    for name in names:
        (folder / name).mkdir(parents=True)
        rng = np.random.default_rng(list(name.encode()))
        for number in range(count):
            pixels = rng.integers(0, 256, (3, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def changes(seed):
    rng, shapes = np.random.default_rng(seed), {"up": (384, 2), "down": (2, 384)}
    return {
        f"blocks.11.attn.proj.{half}": rng.normal(0, 0.1, shape).astype(np.float16)
        for half, shape in shapes.items()
    }


def on_embeddings(spec, counts):
    (model := igre.Classifier()).learn(Embeddings(*blobs(counts), spec.to_dict()))
    model.backbone.recorded = spec
    return model


def quick(patch, kept):
    """Tune briefly on a small lesson, and decide as told."""
    pytest.importorskip("timm", reason="needs the torch extra")
    from igre.backbones.torch import tuning

    brief = partial(
        tuning.TuningSettings, blocks=2, epochs=2, batch_size=8, learning_rate=0.15, most_views=24
    )
    patch.setattr(tuning, "TuningSettings", brief)
    patch.setattr(adapting, "LEAST_IN_ALL", 16)
    patch.setattr(verdict, "is_clear_gain", lambda exams: kept)


def cached_adaptations():
    return set(retention._files())


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The folder with an adapted model's file and its photos, the model, and the report."""
    folder, stages = tmp_path_factory.mktemp("adapted"), set()
    model = igre.Classifier("small", progress=lambda stage, *_: stages.add(stage))
    with pytest.MonkeyPatch.context() as patch:
        quick(patch, kept=True)
        report = model.learn(write_patterns(folder / "photos", ["a", "b"]), adapt=True)
    assert "Adapting the backbone" in stages
    model.save(folder / "m.igre")
    return folder, model, report


@pytest.fixture
def path(taught, tmp_path):
    return shutil.copy(taught[0] / "m.igre", tmp_path / "m.igre")


@pytest.fixture
def picture(taught):
    return taught[0] / "photos" / "a" / "0.png"


def cosine(first, second):
    return float(first.ravel() @ second.ravel() / np.linalg.norm(first) / np.linalg.norm(second))


def test_the_lesson_changes_the_late_blocks_alone(taught, picture):
    _, model, report = taught
    assert report.added == {"a": 8, "b": 8} and report.adaptation.held_out == 4
    assert [record.evidence.contested for record in model.learner.records.values()] == [2, 2]
    after, before = model.embed([picture])[0], igre.Classifier("small").embed([picture])[0]
    assert cosine(after[:384], before[:384]) < 0.95
    assert np.array_equal(after[384:], before[384:])


def test_the_file_alone_restores_the_backbone(taught, path, picture, monkeypatch):
    expected, spec = taught[1].embed([picture]), taught[1].backbone.recorded
    retention.discard(spec)
    monkeypatch.setattr(extras, "_MODULES", {"torch": ("absent",)})
    loaded = igre.Classifier.load(path).backbone.cached()
    session = onnxruntime.InferenceSession(graphs.graph(loaded, "int8", silent))
    assert np.allclose(session.run(None, {"pixels": read_pixels(picture, 224)[None]})[0], expected)


def test_pytorch_runs_the_same_adapted_backbone(taught, picture):
    from igre.backbones.torch.network import Network, TorchRunner

    spec = taught[1].backbone.recorded
    network = Network(spec, store.config_of(spec), store.weights_of(spec))
    found = TorchRunner(network, "cpu", half=False)([read_pixels(picture, 224)])
    assert cosine(found[0, :384], taught[1].embed([picture])[0, :384]) > 0.98


def test_later_lessons_and_undo_keep_the_adaptation(run, taught, path, tmp_path):
    later, file = write_patterns(tmp_path / "later", ["c"], 2), tmp_path / "later.npz"
    assert "first lesson" in run("learn", path, later, "--adapt", status=1).err
    run("embed", later, "-o", file, "--backbone", "small")
    assert "adapted differently" in run("learn", path, file, status=1).err
    run("embed", later, "-o", file, "--model", path, "--force")
    run("learn", path, file)
    run("undo", path)
    model = igre.Classifier.load(path)
    assert list(model.classes) == ["a", "b"]
    assert model.backbone.cached() == taught[1].backbone.recorded

    run("learn", other := tmp_path / "other.igre", file)
    assert "merge this model into that one" in run("predict", other, later / "c", status=1).err
    (merged := igre.Classifier.load(other)).merge(model)
    assert merged.predict([later / "c" / "0.png"])[0].label == "c"


@pytest.mark.parametrize("way", ["replace", "forget", "undo"])
def test_photos_that_tuned_the_backbone_are_not_examined_when_taught_again(
    run, taught, tmp_path, way
):
    folder, model, report = taught
    copy.copy(model).save(path := tmp_path / "m.igre")
    if way == "forget":
        run("forget", path, "a", "b", "--yes")
    elif way == "undo":
        assert "stays adapted" in run("undo", path, "--change", report.change).err
    run("learn", path, folder / "photos", *["--replace"] * (way == "replace"))
    records = igre.Classifier.load(path).learner.records.values()
    assert [one.count for one in records] == [8, 8]
    assert all(0 < one.evidence.contested <= 2 for one in records)


def test_export_and_a_copied_backbone(run, taught, path, picture, tmp_path, monkeypatch):
    expected = dict(taught[1].predict([picture])[0].top)["a"]
    run("export", path, "-o", tmp_path / "m.onnx", "--precision", "int8")
    image = read_pixels(picture, 224)[None]
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": image})[0]
    assert found[0, 0] == pytest.approx(expected, abs=0.02)
    run("copy-backbone", path, "-o", tmp_path / "copy")
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "empty"))
    answer = igre.Classifier.load(path, backbone=tmp_path / "copy").predict([picture])[0]
    assert dict(answer.top)["a"] == pytest.approx(expected)


def test_forget_warns_before_it_asks(run, path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    said = run("forget", path, "a", status=1).err
    assert said.index("keeps what it learned") < said.index("[y/N]")


def test_a_change_that_is_not_kept_leaves_no_trace(run, taught, tmp_path, monkeypatch):
    quick(monkeypatch, kept=False)
    monkeypatch.setattr(adapting, "_tuned", lambda *_: changes(0))
    model = tmp_path / "m.igre"
    said = run("learn", model, taught[0] / "photos", "--adapt", "--backbone", "small").out
    assert "no clear gain" in said
    assert igre.Classifier.load(model).backbone.recorded == SMALL
    assert SMALL.adapted(changes(0)).adaptation not in cached_adaptations()


def test_an_interruption_leaves_the_model_untaught(taught, monkeypatch):
    def interrupt(stage, done, total):
        if SMALL.adapted(changes(1)).adaptation in cached_adaptations():
            raise KeyboardInterrupt

    quick(monkeypatch, kept=True)
    monkeypatch.setattr(adapting, "_tuned", lambda *_: changes(1))
    model = igre.Classifier("small", progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.learn(taught[0] / "photos", adapt=True)
    assert not model.classes and model.backbone.recorded is None
    assert SMALL.adapted(changes(1)).adaptation not in cached_adaptations()


def test_the_benchmark_adapts_to_the_base_task(run, tmp_path, monkeypatch):
    quick(monkeypatch, kept=True)
    seen, tested = [], []
    monkeypatch.setattr(adapting, "_tuned", lambda *given: seen.append(given[2]) or changes(2))
    run_once = igre.evaluation.comparison.runner.run_once
    monkeypatch.setattr(
        "igre.evaluation.comparison.runner.run_once",
        lambda *given: tested.append(given[2].backbone) or run_once(*given),
    )
    data = [write_patterns(tmp_path / x, "abc", n) for x, n in (("train", 8), ("test", 1))]
    options = "--base 2 --tasks 1 --adapt --backbone small --method ncm --method factor"
    assert "Seed 0: The backbone was adapted" in run("benchmark", *data, *options.split()).err
    (photos,) = seen
    assert len(photos) == 16 and {x.parent.parent.name for x in photos} == {"train"}
    assert tested == [SMALL.adapted(changes(2)).to_dict()] * 2


@pytest.mark.parametrize(
    ("classes", "count", "options", "message"),
    [
        (["red"], 100, [], "too small"),
        (["red", "green", "blue"], 7, [], "too small"),
        (["red", "green"], 8, ["--backbone", "resnet18.tv_in1k"], "base and small"),
        (["red", "green"], 8, ["--dry-run"], "too small"),
    ],
)
def test_refusals_come_before_any_work(run, own_cache, tmp_path, classes, count, options, message):
    pytest.importorskip("timm", reason="needs the torch extra")
    photos = write_photos(tmp_path / "photos", classes, count)
    assert message in run("learn", tmp_path / "m.igre", photos, "--adapt", *options, status=1).err
    assert not (tmp_path / "m.igre").exists() and not own_cache.exists()


def test_embeddings_and_a_missing_extra_are_refused(run, photos, tmp_path, monkeypatch):
    model, file = tmp_path / "m.igre", write_blobs(tmp_path / "e.npz", {"a": 60, "b": 60})
    assert "needs the photos" in run("learn", model, file, "--adapt", status=1).err
    monkeypatch.setattr(extras, "_MODULES", {"torch": ("absent",)})
    assert "'torch' extra" in run("learn", model, photos, "--adapt", status=1).err


def test_only_a_clear_gain_is_kept():
    def kept(*exams):
        return verdict.is_clear_gain([np.repeat([1.0, -1, 0], [*one, 20]) for one in exams])

    assert kept((6, 1)) and kept((4, 0)) and kept((0, 0), (9, 1))
    assert not any([kept((0, 0)), kept((1, 0)), kept((2, 0)), kept((12, 10)), kept((0, 5))])
    assert kept((0, 2), (12, 1)) and not kept((30, 0), (0, 4))


@pytest.mark.parametrize("later_spread", [0.5, 4])
def test_a_change_is_kept_only_if_it_spares_the_classes_that_did_not_tune(later_spread):
    counts = {f"class {n}": 20 for n in range(21)}
    before = LocalRows.of(*blobs(counts, spread=1.5))
    split, after = Split.of(before), LocalRows.of(*blobs(counts, spread=0.5))
    assert len(split.later) == 3 and not split.later.keys() & split.scenes.keys()
    for label in split.later:
        own = after.by_label[label]
        after.values[own] = blobs(counts, spread=later_spread)[0][own]
    found = verdict.verdict(before, after, split, 0)
    assert found.right_after > found.right_before
    assert found.kept == (found.later[1] > found.later[0]) == (later_spread < 1)


def test_frames_of_a_held_out_scene_are_held_out_too():
    values, labels = blobs({"a": 10, "b": 10, "c": 2}, spread=1)
    split = Split.of(LocalRows.of(values.repeat(3, axis=0), np.repeat(labels, 3).tolist()))
    assert split.scenes == {"a": 10, "b": 10}
    assert set(split.held.reshape(-1, 3).sum(axis=1)) == {0, 3}
    assert (split.held.sum(), split.tested.sum()) == (12, 4)


def test_the_views_are_the_eight_turns_and_mirrors():
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    from igre.backbones.torch import tuning

    pixels = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    views = [tuning._view(pixels, n, 0, torch.Generator()).round().byte() for n in range(8)]
    wanted = [np.rot90(x, n) for x in (pixels, pixels[::-1]) for n in range(4)]
    assert {x.numpy().tobytes() for x in views} == {x.tobytes() for x in wanted}


def test_photos_that_tuned_the_backbone_are_no_evidence():
    counts = dict.fromkeys("abcdefgh", 50)
    values, labels = blobs(counts, spread=2)
    split = Split.of(LocalRows.of(values, labels))
    memorised = np.where(split.held[:, None], values, blobs(counts, spread=0.5)[0])
    learner = Learner(Recipe.of("factor", None, {}, 0))
    rows = LocalRows.of(memorised, labels)
    learner.learn(rows, unfair=split.surveys(rows))
    fresh, truth = blobs(counts, seed=1, spread=2)
    accuracy = np.mean(learner.predict(fresh) == truth)
    ((probabilities, novelty),) = learner.judge(fresh)
    assert accuracy < 0.8
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)
    assert np.mean(novelty > 1.645) < 0.15
    assert np.mean([x.recall().estimate for x in learner.records.values()]) < accuracy + 0.1
    assert {record.scenes for record in learner.records.values()} == {50}


@pytest.mark.parametrize("other", [SMALL, SMALL.adapted(changes(1)), BackboneSpec("small")])
def test_differently_adapted_models_are_not_merged(other):
    model = on_embeddings(SMALL.adapted(changes(0)), {"a": 3})
    with pytest.raises(igre.BackboneError, match="adapted differently"):
        model.merge(on_embeddings(other, {"b": 3}))
    model.merge(on_embeddings(SMALL.adapted(changes(0)), {"b": 3}))
    assert list(model.classes) == ["a", "b"]


def test_damaged_records_of_an_adaptation_are_refused():
    record = SMALL.adapted(changes(0)).to_dict()
    for fields, arrays in [(record | {"adaptation": "../x"}, None), (record, changes(1))]:
        with pytest.raises(igre.BackboneError, match="damaged"):
            BackboneSpec.from_dict(fields, arrays)
    with pytest.raises(igre.BackboneError, match="does not fit"):
        dict(changed_weights({"blocks.11.attn.proj.weight": np.zeros((768, 768))}, changes(0)))


def test_the_cache_keeps_few_adapted_graphs_and_not_for_long(own_cache):
    (folder := own_cache / "key").mkdir(parents=True)
    (folder / "int8.layers.onnx").touch()

    def left_of(days):
        for day in days:
            (file := folder / f"adapted-{day}.int8.layers.onnx").touch()
            os.utime(file, (time.time() - day * 86_400,) * 2)
        retention.sweep()
        return sorted(map(int, cached_adaptations()))

    assert left_of([29, 31]) == [29]
    assert left_of([1, 2, 3, 4, 5]) == [1, 2, 3, 4]
    assert (folder / "int8.layers.onnx").exists()
