"""A model keeps to its backbone, and its record of that says nothing of the machine."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import labels_of, photo

import igre
from igre.backbones import store
from igre.backbones.spec import BackboneSpec

OLD_DEFAULT = "vit_small_patch14_dinov2.lvd142m"


def colour(images):
    return np.array([np.asarray(image).mean(axis=(0, 1)) for image in images])


def fussy(images):
    if any(image.size != (48, 40) for image in images):
        raise ValueError("not from my camera")
    return colour(images)


def saved(backbone, photos, path):
    model = igre.Classifier(backbone)
    model.learn(photos)
    model.save(path)
    return path


def test_the_default_is_base_even_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "config.json").write_text("{}")
    assert igre.Classifier().backbone.cached() == BackboneSpec.of_built_in("base")


def test_the_same_weights_with_other_layers_are_another_backbone():
    with pytest.raises(igre.BackboneError, match="igre embed --model"):
        store.find("small").check_same(store.find(OLD_DEFAULT))
    assert store.find("vit_small_patch14_dinov2") == store.find(OLD_DEFAULT)


def test_a_copy_of_the_weights_serves_every_backbone_that_has_them(run, photos, tmp_path):
    model = saved(OLD_DEFAULT, photos, tmp_path / "old.igre")
    store.copy_out(store.find("small"), folder := tmp_path / "copy")
    expected = run("predict", model, photos / "red").out
    assert run("predict", model, photos / "red", "--backbone", folder).out == expected


@pytest.mark.parametrize("function", [colour, fussy])
def test_any_function_can_be_a_backbone(function, photos, tmp_path):
    path = saved(function, photos, tmp_path / "model.igre")
    inputs = [photo("red"), np.asarray(photo("blue")), (photos / "green" / "0.png").read_bytes()]
    assert labels_of(igre.Classifier.load(path, backbone=function), inputs) == [
        "red",
        "blue",
        "green",
    ]
    with pytest.raises(igre.BackboneError, match="backbone=function"):
        igre.Classifier.load(path).predict(inputs)


@pytest.mark.parametrize(
    "other",
    [
        lambda images: colour(images)[:, ::-1],
        lambda images: colour(images) + 30,
        lambda images: colour(images) ** 1.1,
        fussy,
    ],
    ids=["channels swapped", "shifted", "bent", "fails on the probes"],
)
def test_another_function_is_refused(other, photos, tmp_path):
    path = saved(colour, photos, tmp_path / "model.igre")
    model = igre.Classifier.load(path, backbone=other)
    for use in (model.predict, model.predict, model.learn):
        with pytest.raises(igre.BackboneError, match="not the one"):
            use(photos)
    if other is not fussy:
        with pytest.raises(igre.BackboneError, match="not the one"):
            igre.Classifier.load(path).merge(saved(other, photos, tmp_path / "other.igre"))


def test_a_function_may_round_differently_or_be_random(photos, tmp_path):
    path = saved(colour, photos, tmp_path / "model.igre")
    rounded = igre.Classifier.load(path, backbone=lambda x: colour(x).astype(np.float16))
    assert labels_of(rounded, [photo("red")]) == ["red"]

    def noisy(images, rng=np.random.default_rng(0)):  # noqa: B008
        return colour(images) + rng.normal(0, 15, (len(images), 3))

    path = saved(noisy, photos, tmp_path / "noisy.igre")
    assert labels_of(igre.Classifier.load(path, backbone=noisy), [photo("red")]) == ["red"]


def test_a_model_with_no_probe_gains_one_at_its_next_lesson(photos):
    model = igre.Classifier(colour)
    model.learn(photos)
    probed = model.backbone.recorded
    model.backbone.recorded = replace(probed, probe=None)
    model.learn([photo("yellow")], label="yellow")
    assert probed.probe and model.backbone.recorded == probed


def test_shared_files_do_not_name_the_backbones_folder(run, tiny, photos, tmp_path):
    files = [tmp_path / name for name in ("model.igre", "rows.npz", "model.onnx")]
    run("learn", files[0], photos, "--backbone", tiny)
    run("embed", photos, "-o", files[1], "--backbone", tiny)
    run("export", files[0], "-o", files[2])
    for file in files:
        for encoding in ("utf-8", "utf-32-le"):  # NumPy keeps text in the second
            assert tiny.name.encode(encoding) not in file.read_bytes()


@pytest.mark.parametrize("path", ["/home/ann/net", r"C:\Users\Ann\net", r"\\nas\ann\net"])
def test_a_path_in_an_old_record_is_not_written_again(path):
    old = store.find("small").to_dict() | {"name": path, "revision": None}
    assert BackboneSpec.from_dict(old).to_dict() == old | {"name": "folder:04d27f34"}


@pytest.mark.parametrize("whole", [True, False], ids=["whole record", "name alone"])
def test_the_folder_that_an_old_file_names_is_still_found(tiny, tmp_path, monkeypatch, whole):
    spec = store.find(str(tiny))
    record = (spec.to_dict() if whole else {}) | {"name": str(tiny)}
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "first"))
    assert store.weights_of(store.recover(BackboneSpec.from_dict(record))).is_file()

    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "second"))
    rows = {"embeddings": np.eye(2, 48), "labels": ["a", "b"], "backbone_spec": json.dumps(record)}
    np.savez(tmp_path / "old.npz", **rows)
    path = saved(None, tmp_path / "old.npz", tmp_path / "model.igre")
    assert tiny.name.encode() not in path.read_bytes()
    assert store.weights_of(igre.Classifier.load(path).backbone.cached()).is_file()
