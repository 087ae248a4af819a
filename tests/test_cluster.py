"""Learning on a real Ray cluster gives what one machine gives.

Ray looks for outside addresses even with usage statistics off, so whatever starts or joins a
cluster runs in a network namespace that has only loopback.
"""

import importlib.util
import json
import os
import pickle
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, blobs, labels_of, photo, write_photos

import igre
from igre.data.sources import Reading, read_labelled
from igre.embedding import embed
from igre.storage.format import fields_of
from igre.storage.model import contents

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")

# The namespace of processes ends with its first one, so nothing outlives a test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


@pytest.fixture(scope="module")
def isolated():
    """Run Python with no network but loopback."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("no network namespace can be made")

    def isolated(folder, *arguments):
        command = [*ISOLATED, sys.executable, *map(str, arguments)]
        environment = {key: value for key, value in os.environ.items() if "RAY_" not in key}
        environment |= {"RAY_TMPDIR": str(folder), "RAY_AUTH_TOKEN": secrets.token_hex()}
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1500
        )

    return isolated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two lessons. The second extends a class, adds one, repeats two and has embeddings too."""
    folder = tmp_path_factory.mktemp("cluster")
    write_photos(folder / "first", ["red", "green", "blue"], 60)
    write_photos(folder / "second", ["red", "yellow"], 12, seed=100)
    for name in ("first/red/torn.png", "first/only-torn/0.png", "broken/a/0.png", "broken/b/0.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((folder / "first/red/0.png").read_bytes()[:200])
    values, labels = blobs({"given": 12, "yellow": 2}, width=48)
    np.savez(folder / "extra.npz", embeddings=values.astype(np.float16), labels=labels)
    return folder


@pytest.fixture(scope="module")
def results(isolated, folder, tiny):
    """What happened on a cluster of a head and two workers, one of which was killed."""
    done = isolated(folder, Path(__file__).with_name("cluster_driver.py"), tiny)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "results.json").read_text()) | vars(done)


def test_the_model_equals_one_machines_though_a_worker_died(
    results, folder, tiny, run, monkeypatch
):
    done, total = results["first"]["killed_at"]
    assert 0 < done < total and results["alive"] == [False, True, True]
    monkeypatch.chdir(folder)
    run("learn", "alone.igre", "first", "--backbone", tiny, status=3)
    second = run("learn", "alone.igre", "second", "first", "extra.npz", status=3)
    assert results["second"]["status"] == 3
    assert results["second"]["out"] == second.out.replace("alone.igre", "cluster.igre")
    assert results["second"]["err"].endswith(second.err)
    ours, theirs = map(igre.Classifier.load, ("alone.igre", "cluster.igre"))
    assert theirs.classes == {"blue": 60, "given": 12, "green": 60, "red": 72, "yellow": 14}
    assert [x.classes for x in theirs.lessons] == [x.classes for x in ours.lessons]
    photos = [photo(colour, seed) for colour in COLOURS for seed in range(500, 510)]
    assert labels_of(theirs, photos) == labels_of(ours, photos)
    expected, found = (fields_of(contents(model))[1] for model in (ours, theirs))
    for name in expected.keys() - {"log"}:  # whose ids are random
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5)


def test_embed_and_unreadable_files_equal_one_machines(results, folder, tiny, monkeypatch):
    monkeypatch.chdir(folder)
    alone = embed(igre.Classifier(tiny), read_labelled("first", None, Reading()))
    assert results["first"]["unreadable"] == [vars(one) for one in alone.unreadable]
    assert results["embed"]["status"] == 3 and "first/red/torn.png" in results["embed"]["err"]
    with np.load("cluster.npz") as written:
        np.testing.assert_array_equal(written["embeddings"], alone.values)
        assert written["labels"].tolist() == alone.labels
        assert json.loads(written["backbone_spec"].item()) == alone.backbone


def test_workers_do_the_work_quietly_with_the_drivers_backbone(results, folder):
    assert results["worker"] == {"is_driver": False, "switches": ["1", "1"]}
    assert results["stdout"] == "" and len(results["stderr"].splitlines()) <= 3, results["stderr"]
    for name in ("one", "two"):
        assert list((folder / f"cache-{name}").glob("*/int8.*"))


def test_failures_are_one_message(results, folder):
    assert "division by zero" in results["failure"] and "\n" not in results["failure"]
    assert results["all_broken"]["status"] == 1
    assert "broken/b/0.png: damaged" in results["all_broken"]["err"]
    assert not (folder / "none.igre").exists()


@pytest.mark.parametrize("address", ["127.0.0.1:6379", "auto", "ray://127.0.0.1:10001"])
def test_an_address_with_no_cluster(isolated, folder, address):
    done = isolated(folder, "-m", "igre", "learn", "absent.igre", "extra.npz", "--ray", address)
    assert (done.returncode, done.stdout) == (1, "")
    (message,) = done.stderr.splitlines()
    assert message.startswith(f"Error: Cannot join a Ray cluster at {address}")
    assert not (folder / "absent.igre").exists()


def test_an_address_where_something_else_listens(isolated, folder):
    program = (
        "import socket, igre.cli; silent = socket.create_server(('127.0.0.1', 6379)); "
        "igre.cli.main(['learn', 'absent.igre', 'extra.npz', '--ray', '127.0.0.1:6379'])"
    )
    done = isolated(folder, "-c", program)
    assert (done.returncode, done.stdout) == (1, "")
    *warnings, message = done.stderr.splitlines()
    assert message.startswith("Error: Cannot join") and len(warnings) < 10, done.stderr


def test_a_repeated_row_counts_once_and_order_is_restored():
    from igre.distributed.rows import _pack

    numbers = np.array([7, 2, 7, 5])
    outcomes = [pickle.dumps((np.full(3, number), [f"note {number}"])) for number in numbers]
    rows = {"row": numbers, "group": np.zeros(4, int), "outcome": np.array(outcomes, object)}
    packed = _pack(np.float32, rows)
    facts, values = (pickle.loads(packed[key][0]) for key in ("facts", "values"))
    assert (facts.count, facts.remarks) == (3, {x: [f"note {x}"] for x in (2, 5, 7)})
    assert values[:, 0].tolist() == [2, 5, 7]
