"""Backbones: preprocessing, the runners, the cache, and training from scratch."""

import pickle
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import timm
import torch
from helpers import labels_of, photo
from PIL import Image
from safetensors.numpy import load_file, save_file

import igre
from igre.backbones import store
from igre.backbones.embedder import Embedder, open_backbone
from igre.backbones.graphs import NoGraphError, graph
from igre.backbones.torch import conversion as graphs
from igre.backbones.torch.network import TorchRunner
from igre.backbones.torch.training import TrainingSettings, train_backbone
from igre.data.dataset import Images
from igre.data.images import read_pixels
from igre.data.sources import Reading, read_labelled
from igre.system.devices import choose_device, usable_cores
from igre.types import silent

PHOTOS = [photo(colour, seed) for colour in ("red", "blue") for seed in range(3)]


def embed(spec, photos=PHOTOS, **options):
    return open_backbone(spec, **{"device": "cpu"} | options).embed(Images(photos)).values


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_embeddings_equal_those_of_plain_timm(tiny):
    resized = np.stack([one.resize((32, 32), Image.Resampling.BICUBIC) for one in PHOTOS])
    network = timm.create_model(f"local-dir:{tiny}", pretrained=True, img_size=32).eval()
    expected = network(torch.tensor(resized).permute(0, 3, 1, 2) / 127.5 - 1).detach().numpy()
    spec = store.find(str(tiny))
    np.testing.assert_allclose(embed(spec, precision="float32"), expected, atol=1e-4)
    np.testing.assert_allclose(
        TorchRunner(spec, "cpu", half=False)(list(resized)), expected, atol=1e-4
    )
    for rounded in (
        embed(spec, precision="int8"),
        TorchRunner(spec, "cpu", half=True)(list(resized)),
    ):
        assert 1e-4 < np.abs(rounded - expected).max() < 0.2


def test_an_embedding_does_not_depend_on_its_batch(tiny):
    spec = store.find(str(tiny))
    assert (embed(spec)[2] == embed(spec, PHOTOS[2:3])[0]).all()


def test_a_model_that_has_run_its_backbone_can_go_to_another_process(tiny, photos):
    model = igre.Classifier(tiny)
    model.learn(photos)
    assert pickle.loads(pickle.dumps(model)).predict(PHOTOS) == model.predict(PHOTOS)


@pytest.mark.skipif(choose_device() == "cpu", reason="needs a GPU")
def test_a_gpu_gives_the_same_embeddings(tiny):
    spec = store.find(str(tiny))
    np.testing.assert_allclose(
        embed(spec, device="auto"), embed(spec, precision="float32"), atol=0.05
    )


@pytest.mark.parametrize("batch_size", [1, 4])
def test_streaming_holds_a_bounded_number_of_images(tiny, batch_size):
    decoded, alive = [], []

    def decode(source):
        decoded.append(weakref.ref(pixels := read_pixels(source, 8)))
        return pixels

    def run(batch):
        alive.append(sum(one() is not None for one in decoded))
        return np.stack(batch).mean(axis=(1, 2))

    count = 40 * max(usable_cores(), batch_size)
    result = Embedder(store.find(str(tiny)), decode, run, batch_size).embed(
        Images([*PHOTOS[:1] * count, b"junk"])
    )
    assert len(result.values) == count and result.unreadable[0].input == f"#{count}"
    assert max(alive) < count / 8


def test_a_backbone_that_cannot_be_exported_runs_in_pytorch(tiny, own_cache, monkeypatch, caplog):
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    assert embed(store.find(str(tiny))).shape == (6, 48)
    assert "runs in PyTorch" in caplog.text


def test_an_interrupted_export_leaves_nothing_and_unsafe_int8_is_not_used(
    tiny, tmp_path, monkeypatch
):
    float32 = graph(spec := store.find(str(tiny)), "float32", silent)
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path))

    def interrupted(spec, path):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(graphs, "write_float32", interrupted)
    with pytest.raises(KeyboardInterrupt):
        embed(store.find(str(tiny)))
    assert not list(tmp_path.glob("*/*.onnx")) and not list(tmp_path.glob("*/*.refused"))
    shutil.copy(float32, store.folder_of(spec))
    monkeypatch.setattr(graphs, "INT8_COSINE", 1.0)
    assert (embed(spec) == embed(spec, precision="float32")).all()
    with pytest.raises(NoGraphError, match="int8 changes its embeddings"):
        graph(spec, "int8", silent)


def test_two_processes_can_export_at_once(tiny, photos, own_cache, tmp_path):
    outputs = [tmp_path / "1.npz", tmp_path / "2.npz"]
    command = [sys.executable, "-m", "igre", "embed", photos, "--backbone", tiny, "-o"]
    processes = [subprocess.Popen([*command, path]) for path in outputs]
    assert [process.wait() for process in processes] == [0, 0]
    assert (np.load(outputs[0])["embeddings"] == np.load(outputs[1])["embeddings"]).all()


def test_changed_weights_are_an_error_and_a_copy_mends_it(run, tiny, photos, tmp_path, monkeypatch):
    folder, model, carried = (
        shutil.copytree(tiny, tmp_path / "net"),
        tmp_path / "m.igre",
        tmp_path / "carried",
    )
    run("learn", model, photos, "--backbone", folder)
    expected = run("predict", model, photos).out
    run("copy-backbone", model, "-o", carried)
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"cls_token": weights["cls_token"] + 1}, folder / "model.safetensors")
    assert "weights of" in run("predict", model, photos, status=1).err

    shutil.rmtree(folder)
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "another machine"))
    assert "--backbone" in run("predict", model, photos, status=1).err
    assert run("predict", model, photos, "--backbone", carried).out == expected
    assert run("predict", model, photos).out == expected


def test_any_function_can_be_a_backbone(photos, tmp_path):
    def colour(images):
        return [np.asarray(image).mean(axis=(0, 1)) for image in images]

    model = igre.Classifier(colour)
    model.learn(photos)
    model.save(tmp_path / "model.igre")
    inputs = [PHOTOS[0], np.asarray(PHOTOS[3]), (photos / "green" / "0.png").read_bytes()]
    assert labels_of(igre.Classifier.load(tmp_path / "model.igre", backbone=colour), inputs) == [
        "red",
        "blue",
        "green",
    ]
    with pytest.raises(igre.BackboneError, match="backbone=function"):
        igre.Classifier.load(tmp_path / "model.igre").predict(inputs)


def test_training_resumes_exactly_and_gives_a_backbone(run, photos, tmp_path):
    (images,) = read_labelled(photos, None, Reading())
    settings = TrainingSettings(
        "test_resnet", 32, epochs=4, batch_size=12, learning_rate=0.01, restart=2
    )
    whole = train_backbone(images, tmp_path / "whole", settings, "cpu")
    assert whole.losses[-1] < whole.losses[0]

    def interrupt(stage, done, total):
        if stage.startswith("Training") and done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_backbone(images, tmp_path / "parts", settings, "cpu", interrupt)
    command = [
        "train-backbone",
        photos,
        "-o",
        tmp_path / "parts",
        "--architecture",
        "test_resnet",
        "--device",
        "cpu",
    ]
    command += ["--size", 32, "--epochs", 4, "--batch-size", 12, "--restart", 2]
    assert "other learning_rate" in run(*command, status=1).err
    assert "resumed after epoch 2" in run(*command, "--learning-rate", 0.01).out
    assert store.find(str(tmp_path / "parts")).digest == store.find(str(tmp_path / "whole")).digest
    run("learn", tmp_path / "model.igre", photos, "--backbone", tmp_path / "parts")
    assert "earlier weights" in run(*command, "--learning-rate", 0.01, "--epochs", 5).err
    (earlier,) = (tmp_path / "parts").glob("earlier-*")
    assert (
        run(
            "evaluate", tmp_path / "model.igre", photos, "--backbone", earlier, "--format", "json"
        ).json["accuracy"]
        == 1
    )
