"""The cache finds its own damage, and remembers only what is true of a backbone."""

import errno
import os
import shutil
import socket
import subprocess
import sys
import threading

import huggingface_hub
import numpy as np
import pytest
from helpers import photo
from safetensors.numpy import load_file, save_file

import igre
from igre.backbones import embedder, hub, store
from igre.backbones.cache import folder_of
from igre.backbones.graphs import NoGraphError, files_of, graph, note_of
from igre.data.dataset import Images
from igre.types import silent

PHOTOS = [photo("red"), photo("blue")]


def embed(name, precision="auto"):
    """Embed as a new process would."""
    embedder._shared_runner.cache_clear()
    return (
        embedder.open_backbone(store.find(str(name)), "cpu", precision).embed(Images(PHOTOS)).values
    )


def overwrite(path):
    """Damage that leaves the file's size and times as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"\x55" * min(65536, before.st_size // 4))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def empty(path):
    path.write_bytes(b"")


@pytest.fixture(scope="module")
def published():
    """The weights of `small`, from the cache that all tests share."""
    return store.weights_of(store.find("small"))


@pytest.fixture
def downloads(published, own_cache, monkeypatch):
    """An empty cache, and a stand-in for Hugging Face that lists what it is asked for."""
    asked = []

    def download(repository, name, revision, local_dir, **_):
        asked.append((repository, revision))
        local_dir.mkdir()
        return shutil.copyfile(published, local_dir / name)

    monkeypatch.setattr(hub, "already_here", lambda *_: None)
    monkeypatch.setattr(hub, "reach", lambda _, revision: revision or "0" * 40)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_a_damaged_graph_or_note_is_made_again_from_the_weights(downloads, own_cache):
    expected, spec = embed("small"), store.find("small")
    path, tensors = files_of(graph(spec, "int8", silent))
    for damage, file in [
        (overwrite, path),
        (overwrite, tensors),
        (os.remove, tensors),
        (truncate, path),
        (empty, note_of(path)),
    ]:
        damage(file)
        assert (embed("small") == expected).all()
    assert downloads == [("timm/vit_small_patch14_dinov2.lvd142m", spec.revision)]
    assert len(list(own_cache.rglob("*.safetensors"))) == 1


def test_damage_after_a_backbone_is_opened_does_no_harm(downloads):
    expected, spec = embed("small"), store.find("small")
    opened = embedder.open_backbone(spec, "cpu")
    tensors = files_of(graph(spec, "int8", silent))[-1]
    overwrite(tensors)
    assert (opened.embed(Images(PHOTOS[:1])).values == expected[:1]).all()
    tensors.write_bytes(bytes(tensors.stat().st_size))  # and an open session no longer reads it
    assert (opened.embed(Images(PHOTOS[:1])).values == expected[:1]).all()


@pytest.mark.parametrize("damage", [overwrite, truncate])
def test_damaged_weights_are_fetched_again_and_never_copied(
    downloads, published, damage, run, tmp_path, monkeypatch
):
    igre.Classifier("small").save(model := tmp_path / "model.igre")
    damage(store.weights_of(store.find("small")))
    run("copy-backbone", model, "-o", tmp_path / "copy")
    assert (tmp_path / "copy" / "model.safetensors").read_bytes() == published.read_bytes()
    assert len(downloads) == 2

    damage(tmp_path / "copy" / "model.safetensors")
    with pytest.raises(igre.BackboneError, match="not those that were copied"):
        store.find(str(tmp_path / "copy"))
    damage(store.weights_of(store.find("small")))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: 1 / 0)
    assert "network" in run("copy-backbone", model, "-o", tmp_path / "none", status=1).err
    assert not (tmp_path / "none").exists()


def test_a_download_with_another_digest_is_refused(downloads, own_cache, monkeypatch):
    with pytest.raises(igre.BackboneError, match="not the expected weights"):
        embed("base")
    assert not list(own_cache.rglob("*.safetensors"))


def test_weights_in_hugging_faces_own_cache_are_not_copied(
    downloads, published, own_cache, monkeypatch
):
    monkeypatch.setattr(hub, "already_here", lambda *_: published)
    assert store.weights_of(store.find("small")) == published
    assert not downloads and not list(own_cache.rglob("*.safetensors"))


@pytest.mark.parametrize("pattern", ["name-*.json", "*/config.json"])
def test_an_empty_index_or_configuration_is_written_again(tiny, downloads, own_cache, pattern):
    spec = store.find("test_resnet")
    (path,) = own_cache.glob(pattern)
    content = path.read_bytes()
    empty(path)
    assert store.find("test_resnet") == spec and path.read_bytes() == content


def test_a_network_that_never_answers_is_given_up_on(own_cache, monkeypatch):
    released = threading.Event()

    def look_up(*_, **__):
        released.wait()
        raise socket.gaierror

    monkeypatch.setattr(hub, "already_here", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", look_up)
    monkeypatch.setattr(hub, "PATIENCE", 0.05)
    with pytest.raises(igre.BackboneError, match=r"TimeoutError.*needs the network"):
        embed("small")
    released.set()


def test_two_processes_can_prepare_a_backbone_at_once(published, photos, own_cache, tmp_path):
    folder_of(store.find("small")).mkdir(parents=True)
    shutil.copy(published, folder_of(store.find("small")))
    outputs = [tmp_path / "1.npz", tmp_path / "2.npz"]
    command = [sys.executable, "-m", "igre", "embed", photos, "--backbone", "small", "-o"]
    processes = [subprocess.Popen([*command, path]) for path in outputs]
    assert [process.wait() for process in processes] == [0, 0]
    assert (np.load(outputs[0])["embeddings"] == np.load(outputs[1])["embeddings"]).all()


def failing_export(monkeypatch, cause):
    """Make PyTorch's exporter fail as it does, with the cause wrapped. Returns its calls."""
    torch = pytest.importorskip("torch")
    calls = []

    def export(*_, **__):
        calls.append(cause)
        raise torch.onnx.OnnxExporterError("failed") from cause

    monkeypatch.setattr(torch.onnx, "export", export)
    return calls


def test_a_backbone_that_cannot_be_exported_runs_in_pytorch_and_is_not_tried_again(
    tiny, own_cache, monkeypatch, caplog
):
    calls = failing_export(monkeypatch, NotImplementedError("an unknown operator"))
    assert embed(tiny).shape == embed(tiny).shape == (2, 48)
    assert "runs in PyTorch" in caplog.text and len(calls) == 1


@pytest.mark.parametrize("cause", [OSError(errno.ENOSPC, "No space left"), MemoryError()])
def test_a_passing_failure_is_not_remembered(tiny, own_cache, monkeypatch, cause):
    calls = failing_export(monkeypatch, cause)
    for _ in range(2):
        with pytest.raises(type(cause)) as failure:
            embed(tiny)
        assert isinstance(cause, MemoryError) or str(own_cache) in failure.value.filename
    assert len(calls) == 2


def test_an_interrupted_export_leaves_nothing_and_unsafe_int8_is_not_used(
    tiny, tmp_path, monkeypatch
):
    conversion = pytest.importorskip("igre.backbones.torch.conversion")
    float32 = graph(spec := store.find(str(tiny)), "float32", silent)
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path))

    def interrupted(spec, network, path):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(conversion, "write_float32", interrupted)
    with pytest.raises(KeyboardInterrupt):
        embed(tiny)
    assert not [*tmp_path.rglob("*.onnx"), *tmp_path.rglob("*.tmp"), *tmp_path.rglob("*32.json")]
    for path in (float32, note_of(float32)):
        shutil.copy(path, folder_of(spec))
    monkeypatch.setattr(conversion, "INT8_COSINE", 1.0)
    assert (embed(tiny) == embed(tiny, precision="float32")).all()
    with pytest.raises(NoGraphError, match="int8 changes its embeddings"):
        graph(spec, "int8", silent)


def test_a_model_outlives_its_folder_and_a_copy_carries_it(
    run, tiny, photos, tmp_path, monkeypatch
):
    folder = shutil.copytree(tiny, tmp_path / "net #1")
    model, carried = tmp_path / "m.igre", tmp_path / "carried"
    run("learn", model, photos, "--backbone", folder)
    expected = run("predict", model, photos).out
    overwrite(store.weights_of(store.find(str(folder))))
    run("copy-backbone", model, "-o", carried)  # mended from the folder
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"cls_token": weights["cls_token"] + 1}, folder / "model.safetensors")
    assert run("predict", model, photos).out == expected
    assert "cannot be mixed" in run("predict", model, photos, "--backbone", folder, status=1).err

    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "another machine"))
    assert "--backbone" in run("predict", model, photos, status=1).err
    assert run("predict", model, photos, "--backbone", carried).out == expected
    shutil.rmtree(carried)
    assert run("predict", model, photos).out == expected


def test_a_folder_with_half_a_weights_file_is_refused(tiny, tmp_path):
    truncate(shutil.copytree(tiny, tmp_path / "net") / "model.safetensors")
    with pytest.raises(igre.BackboneError, match="not a backbone folder"):
        store.find(str(tmp_path / "net"))


def test_a_ray_worker_needs_only_the_graph_and_mends_its_copy(tmp_path, monkeypatch):
    ray = pytest.importorskip("igre.distributed.backbone").ray
    from igre.distributed.backbone import SharedBackbone

    for name in ("put", "get"):  # test_cluster.py has the real object store
        monkeypatch.setattr(ray, name, lambda content: content)
    expected, shared = embed("small"), SharedBackbone.of(store.find("small"), "cpu", "auto")
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "weights_of", lambda *_: pytest.fail("a worker has no weights"))
    for _ in range(2):
        embedder._shared_runner.cache_clear()
        assert (np.stack(shared.embed(PHOTOS)) == expected).all()
        overwrite(next(tmp_path.glob("*/*.onnx")))


def test_a_cache_that_cannot_be_written_is_named(run, photos, own_cache, tmp_path, monkeypatch):
    def denied(path):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    monkeypatch.setattr("filelock.FileLock", denied)
    message = run("embed", photos, "-o", tmp_path / "x.npz", "--backbone", "small", status=1).err
    assert "cannot write there (Permission denied)" in message and "IGRE_CACHE" in message
