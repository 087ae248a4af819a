"""An installed copy does the main job from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_learns_and_predicts(source, tiny, photos, tmp_path):
    pytest.importorskip("build", reason="needs the dev extra")
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, target)
    assets = [
        p for p in (ROOT / "src").rglob("*") if p.suffix in (".html", ".css", ".js", ".typed")
    ]
    assert assets and all((site / p.relative_to(ROOT / "src")).exists() for p in assets)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import igre; print(igre.__file__)", **outside)
    call(site / "bin" / "igre", "learn", "model.igre", photos, "--backbone", tiny, **outside)
    answers = call(
        site / "bin" / "igre",
        "predict",
        "model.igre",
        photos / "red",
        "--format",
        "json",
        **outside,
    )
    assert {one["label"] for one in json.loads(answers)} == {"red"}
