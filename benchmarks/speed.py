"""Speed and memory, as ratios to a baseline in the same run. It needs an otherwise idle machine.

The part `rivals` needs AVALANCHE_PYTHON, the Python of an environment with avalanche-lib.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, arrays, main, pair, row
from PIL import Image

import igre
from igre.backbones.spec import DEFAULT_BACKBONE
from igre.data.dataset import Embeddings

HERE, PHOTOS = Path(__file__).parent, DATA / "grocery-20" / "train"
IGRE, BASELINE = [sys.executable, "-m", "igre"], [sys.executable, HERE / "baseline.py"]
PHOTO = min(PHOTOS.glob("*/*"))
scratch = Path(tempfile.mkdtemp())
compileall.compile_dir(Path(igre.__file__).parent, quiet=1)  # as pip does for every package

# A child's peak memory starts at its parent's, so a small process stands between the two.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
out = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
unit = 1e6 if sys.platform == "darwin" else 1e3
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / unit
print(json.dumps([time.perf_counter() - start, peak, out]))
"""


def measure(*command):
    """A command's seconds, peak megabytes and output."""
    launched = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    quiet = os.environ | {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"}
    return json.loads(
        subprocess.run(launched, check=True, stdout=subprocess.PIPE, env=quiet).stdout
    )


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report(work, first, second, unit, goal, at_most=False):
    ratio = first / second
    met = (
        "" if goal is None else "met" if (ratio <= goal if at_most else ratio >= goal) else "MISSED"
    )
    wanted = "" if goal is None else f"{'at most' if at_most else 'at least'} {goal}"
    row(work, f"{first:.3g} / {second:.3g} {unit}", f"{ratio:.2f}", wanted, met)


def large_photos():
    """100 JPEGs of 12 megapixels, with grain, so that they weigh what a phone's do."""
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for path in sorted(PHOTOS.glob("*/*"))[::20]:
        pixels = np.asarray(Image.open(path).resize((4000, 3000))) + grain
        (folder := scratch / "large" / path.parent.name).mkdir(parents=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "0.jpg", quality=90)
        for copy in range(1, 5):
            shutil.copy(folder / "0.jpg", folder / f"{copy}.jpg")
    return scratch / "large"


def photos():
    igre.Classifier().learn([PHOTO], label="the backbone is now cached")
    folders = {"400 small photos": (PHOTOS, 1.8), "100 12-megapixel JPEGs": (large_photos(), 2.5)}
    seconds = {}
    for name, (folder, _) in folders.items():
        theirs, ours = (
            [*BASELINE, "learn", scratch / "means.pt"],
            [*IGRE, "learn", scratch / f"{name}.igre"],
        )
        seconds[name] = np.array([measure(*command, folder)[0] for command in (theirs, ours)])
    commands = (
        [*BASELINE, "predict", scratch / "means.pt"],
        [*IGRE, "predict", scratch / f"{name}.igre"],
    )
    cold, memory, _ = zip(
        *(min(measure(*c, PHOTO) for _ in range(3)) for c in commands), strict=True
    )
    for name, (_, goal) in folders.items():
        report(f"{name} to a model: baseline / igre", *seconds[name], "s", goal)
        report("The same, less start-up", *(seconds[name] - cold), "s", None)
    report("One prediction from a cold process: baseline / igre", *cold, "s", 5)
    report("Its peak memory", *memory, "MB", 3)


def rivals():
    files = pair("cifar100-resnet18")
    (x, y), (test_x, _) = map(arrays, files)
    theirs = measure(os.environ["AVALANCHE_PYTHON"], HERE / "avalanche_times.py", *files)[2]
    slda, fecam = json.loads(theirs.splitlines()[-1])

    def learn():
        (model := igre.Classifier()).learn(x, y)
        model.learner.decider()
        return model

    report("Learning 50,000 embeddings: StreamingLDA / igre", slda, best_of(3, learn), "s", 10)
    model = learn()
    report(
        "Predicting 10,000: FeCAM / igre", fecam, best_of(3, lambda: model.predict(test_x)), "s", 40
    )


def langevin():
    import torch

    from igre.generators.abp_settings import AbpSettings
    from igre.generators.langevin import Posterior, generate

    s, rng, step = AbpSettings(), torch.Generator(), 0.05
    layers = [
        (
            torch.randn(s.width, s.latent_size) / s.latent_size**0.5,
            torch.randn(s.batch_size, s.width),
        ),
        (torch.randn(2048, s.width) / s.width**0.5 / 4, torch.zeros(2048)),
    ]
    embeddings, start = torch.randn(s.batch_size, 2048), torch.randn(s.batch_size, s.latent_size)

    def autograd():
        latents = start
        for _ in range(s.langevin_steps):
            latents = latents.detach().requires_grad_()
            error = (embeddings - generate(layers, latents)).square().sum() / s.sigma**2
            (gradient,) = torch.autograd.grad(-(error + latents.square().sum()) / 2, latents)
            latents = latents + step**2 / 2 * gradient + step * torch.randn_like(latents)

    def ours():
        Posterior(layers, embeddings, s.sigma).chain(start, s.langevin_steps, step, rng)

    times = (1000 * best_of(50, work) for work in (autograd, ours))
    report(f"A Langevin chain of {s.langevin_steps} steps: autograd / igre", *times, "ms", 3)


def synthetic(classes, each):
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((classes, each, 384), np.float32)
    embeddings += rng.standard_normal((classes, 1, 384), np.float32)
    return embeddings.reshape(-1, 384), [f"class {n}" for n in range(classes) for _ in range(each)]


def one_size(classes, each, queries):
    """The seconds and peak megabytes of the commands that learn and predict."""
    x, y = synthetic(classes, each)
    np.savez(scratch / "train.npz", embeddings=x, labels=y)
    np.savez(scratch / "test.npz", embeddings=x[:queries])
    model = scratch / f"{classes}-{each}.igre"
    learning = measure(*IGRE, "learn", model, scratch / "train.npz")
    return learning[:2], measure(*IGRE, "predict", model, scratch / "test.npz", "--format", "csv")[
        :2
    ]


def scaling():
    for name, sizes in {
        "200,000 / 20,000 images": [(100, 2000, 200_000), (100, 200, 20_000)],
        "10,000 / 1,000 classes": [(10_000, 10, 10_000), (1000, 10, 10_000)],
    }.items():
        results = [one_size(*size) for size in sizes]
        for work, large, small in zip(("Learning", "Predicting"), *results, strict=True):
            report(f"{work}, {name}", large[0], small[0], "s", 12, at_most=True)
            report("Its peak memory", large[1], small[1], "MB", 12, at_most=True)


def many_classes():
    adding, answering = [], []
    for classes in (1000, 10):
        model = igre.Classifier()
        model.learn(Embeddings(*synthetic(classes, 70), {"name": DEFAULT_BACKBONE}))  # full rank
        answering.append(1000 * best_of(20, lambda model=model: model.predict(PHOTO)))
        times = []
        for repeat in range(3):
            model.save(path := scratch / f"{classes} classes {repeat}.igre")
            times.append(measure(*IGRE, "learn", path, PHOTO.parent, "--label", "new")[0])
        adding.append(min(times))
    report("Adding a class of 20 photos, 1,000 / 10 classes", *adding, "s", 1.5, at_most=True)
    report("A loaded model's answer for one photo", *answering, "ms", 1.5, at_most=True)


try:
    main(
        photos=photos, rivals=rivals, langevin=langevin, scaling=scaling, many_classes=many_classes
    )
finally:
    shutil.rmtree(scratch)
