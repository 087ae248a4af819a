"""What a plain install does with no PyTorch. `make test-base` runs these in such an environment."""

import json
import shutil
import subprocess
import sys
import urllib.request
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
import pytest
from helpers import blobs, labels_of, write_blobs, write_photos
from safetensors.numpy import save_file

import igre
from igre.system import devices

pytestmark = pytest.mark.skipif(find_spec("torch") is not None, reason="see `make test-base`")

OLD = Path(__file__).parent / "version-1"


def test_the_extras_packages_are_absent():
    assert not any(map(find_spec, ["timm", "torchvision", "onnxscript", "ray"]))


def test_the_main_job(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    run("learn", "shop.igre", write_photos(tmp_path / "first", ["red", "blue"], 3))
    assert run("info", "shop.igre", "--format", "json").json["backbone"] == "base"
    run("embed", write_photos(tmp_path / "second", ["green"], 3), "-o", "green.npz")
    run("learn", "other.igre", "green.npz")
    run("merge", "shop.igre", "other.igre", "-o", "all.igre")
    run("forget", "all.igre", "blue", "--yes")
    run("learn", "all.igre", write_photos(tmp_path / "third", ["yellow"], 1))
    run("undo", "all.igre")
    test = write_photos(tmp_path / "test", ["red", "green"], 2, seed=50)
    assert (
        run("predict", "all.igre", test / "red" / "50.png", "--format", "json").json[0]["label"]
        == "red"
    )
    scores = run("evaluate", "all.igre", test, "--report", "report.html", "--format", "json").json
    assert scores["accuracy"] == 1 and "green" in Path("report.html").read_text("utf-8")
    run("export", "all.igre", "-o", "all.onnx")
    assert json.loads(Path("all.labels.json").read_bytes()) == ["green", "red"]
    run("copy-backbone", "all.igre", "-o", "carried")
    monkeypatch.setenv("IGRE_CACHE", "offline")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    run("predict", "all.igre", test / "red", "--backbone", "carried")


def test_the_demo(run, tmp_path):
    shown = run("demo", "-o", tmp_path / "demo", "--backbone", "small").out
    rows = {line.split()[0]: line.split()[-3:] for line in shown.splitlines() if "%" in line}
    after = {name: int(row[1].rstrip("%")) for name, row in rows.items()}
    assert set(after) == {"factor", "fine-tuned"} and after["factor"] > 80 > after["fine-tuned"]


def test_the_server(run, photos, tmp_path):
    run("learn", model := tmp_path / "model.igre", photos, "--backbone", "small")
    command = [sys.executable, "-m", "igre", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(urljoin(link, "/classes"), timeout=60) as answer:
                assert b"green" in answer.read()
        finally:
            server.terminate()


def test_the_scikit_learn_estimator():
    values, labels = blobs({"a": 10, "b": 10})
    assert igre.sklearn.IGREClassifier().fit(values, labels).score(values, labels) == 1


def test_the_backbone_of_version_1(photos):
    model = igre.Classifier("vit_small_patch14_dinov2.lvd142m", head="logistic")
    model.learn(photos)
    assert model.info()["width"] == 384 and set(labels_of(model, photos / "red")) == {"red"}


@pytest.mark.parametrize("generator", ["factor", "abp"])
def test_models_of_version_1_predict(generator):
    expected = json.loads((OLD / "expected.json").read_bytes())
    model = igre.Classifier.load(OLD / f"{generator}.igre")
    labels = [label for label, _, _ in expected[generator]["predictions"]]
    assert labels_of(model, np.array(expected["embeddings"])) == labels


def test_all_else_names_the_extra_before_any_work(run, photos, own_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, before = (
        write_blobs("rows.npz", dict.fromkeys("abcd", 5)),
        (OLD / "abp.igre").read_bytes(),
    )
    shutil.copyfile(OLD / "abp.igre", "abp.igre")
    benchmark = ("benchmark", photos, photos, "--base", 2, "--tasks", 1, "--method")
    for command in [
        ("learn", "new.igre", photos, "--generator", "abp"),
        ("learn", "new.igre", photos, "--head", "linear"),
        ("learn", "new.igre", photos, "--head", "mlp"),
        ("learn", "new.igre", photos, "--backbone", "resnet18"),
        ("learn", "new.igre", photos, "--device", "cuda"),
        ("learn", "abp.igre", data),
        ("train-backbone", photos, "-o", "net"),
        (*benchmark, "abp"),
        (*benchmark, "icarl"),
    ]:
        (message,) = run(*command, status=1).err.splitlines()
        assert 'pip install ".[torch]"' in message, command
    assert not any(path.exists() for path in (own_cache, Path("new.igre"), Path("net")))
    assert Path("abp.igre").read_bytes() == before


def test_a_backbone_folder_names_the_extra(run, photos, tmp_path):
    settings = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"architecture": "resnet18", "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({"weight": np.ones(1)}, tmp_path / "model.safetensors")
    failure = run("learn", tmp_path / "new.igre", photos, "--backbone", tmp_path, status=1)
    assert ".[torch]" in failure.err and len(failure.err.splitlines()) == 1
