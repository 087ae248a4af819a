"""Starts a Ray cluster and teaches on it, for test_cluster.py.

It runs in the test's folder, inside a network namespace that has only loopback, and leaves what
happened in `results.json`. Its argument is the backbone.
"""

import contextlib
import importlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import igre
from igre import distributed, lesson
from igre.cli import main
from igre.data.sources import Reading, read_labelled

ray = importlib.import_module("ray")  # after igre.distributed, which sets Ray's switches

ADDRESS = "127.0.0.1:6379"
PATIENCE = 600  # seconds; only a broken run waits this long
SWITCHES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
CONFIG = {
    "health_check_period_ms": 500,
    "health_check_initial_delay_ms": 0,
    # Results stay on the workers, as large ones do, so that finished work dies with a worker.
    "max_direct_call_object_size": 1000,
}


def start_node(name, cores, *options):
    """Start a node with an empty backbone cache, in a process group of its own."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *options]
    command += [f"--num-cpus={cores}", "--object-store-memory=100000000", "--disable-usage-stats"]
    environment = {key: value for key, value in os.environ.items() if key not in SWITCHES}
    environment |= {"IGRE_CACHE": str(Path(f"cache-{name}").resolve()), "PYTHONUNBUFFERED": "1"}
    log = Path(f"{name}.log")
    with log.open("w") as file:
        node = subprocess.Popen(
            command, env=environment, cwd="/", stdout=file, stderr=file, start_new_session=True
        )
    deadline = time.monotonic() + PATIENCE
    while "Ray runtime started" not in log.read_text():
        assert node.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)
    return node


def command(*arguments):
    """The exit status and the output of an igre command."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([*arguments, "--backbone", sys.argv[1], "--ray", ADDRESS])
        except SystemExit as stop:
            return {"status": stop.code, "out": out.getvalue(), "err": err.getvalue()}


def teach_while_a_worker_dies(workers):
    """Halfway, kill a worker that has taken part."""
    killed_at = []

    def progress(stage, done, total):
        if stage == "Embedding images" and done >= total / 2 and not killed_at:
            busy = next(name for name in workers if any(Path(f"cache-{name}").glob("*/int8.*")))
            os.killpg(workers[busy].pid, signal.SIGKILL)
            killed_at.extend([done, total])

    model = igre.Classifier(sys.argv[1], progress=progress)
    parts = read_labelled("first", None, Reading())
    _, report = lesson.teach(
        model,
        lesson.Lesson(parts, skip_unreadable=True),
        elsewhere=partial(distributed.prepare, address=ADDRESS),
    )
    model.save("cluster.igre")
    return {"killed_at": killed_at, "unreadable": [vars(one) for one in report.unreadable]}


def look_around(label, embeddings):
    switches = [os.environ.get(name) for name in SWITCHES]
    return {"is_driver": sys.argv[0].endswith("cluster_driver.py"), "switches": switches}


def use_cluster(workers):
    results = {"first": teach_while_a_worker_dies(workers)}
    results["second"] = command("learn", "cluster.igre", "second", "first", "extra.npz")
    results["embed"] = command("embed", "first", "-o", "cluster.npz")
    results["all_broken"] = command("learn", "none.igre", "broken")
    model = igre.Classifier()
    groups = distributed.prepare(model, read_labelled("extra.npz", None, Reading()), ADDRESS).rows
    results["worker"] = groups.map(look_around, "", model.progress)["given"]
    try:
        groups.map(lambda *_: 1 / 0, "", model.progress)
    except igre.IgreError as error:
        results["failure"] = str(error)
    results["alive"] = sorted(node["Alive"] for node in ray.nodes())
    ray.shutdown()
    return results


if __name__ == "__main__":
    nodes = {}
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # a socket's path has about 100 bytes
        try:
            head = ["--head", "--include-dashboard=false", f"--system-config={json.dumps(CONFIG)}"]
            nodes["head"] = start_node("head", 0, *head, f"--temp-dir={short}")
            for name in ("one", "two"):
                nodes[name] = start_node(name, 1, f"--address={ADDRESS}")
            results = use_cluster({name: nodes[name] for name in ("one", "two")})
            Path("results.json").write_text(json.dumps(results))
        finally:
            for node in nodes.values():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
