"""Fixtures that all tests share."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import COLOURS, write_photos
from hypothesis import settings

from igre.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """A backbone cache of the tests' own. Set IGRE_CACHE to keep one between runs."""
    return Path(os.environ.setdefault("IGRE_CACHE", str(tmp_path_factory.mktemp("cache"))))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty backbone cache."""
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    """Real data, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small backbone with random weights, which tells colours apart."""
    timm = pytest.importorskip("timm", reason="needs the torch extra")
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("tiny-backbone")
    torch.manual_seed(0)
    arguments = {"depth": 2, "embed_dim": 48}
    network = timm.create_model("vit_tiny_patch16_224", img_size=32, num_classes=0, **arguments)
    for block in network.blocks:  # as initialised, attention barely reaches the class token
        block.attn.proj.weight.data *= 20
    save_file(network.state_dict(), folder / "model.safetensors")
    preprocessing = {"input_size": [3, 32, 32], "fixed_input_size": True, "num_classes": 0}
    config = {
        "architecture": "vit_tiny_patch16_224",
        "model_args": arguments,
        "pretrained_cfg": preprocessing | {"mean": [0.5] * 3, "std": [0.5] * 3},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def photos(tmp_path):
    """A folder with twelve photos of each of red, green and blue."""
    return write_photos(tmp_path / "photos", list(COLOURS)[:3], 12)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys):
    """Run the command in this process, and check its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
