"""Speed and memory, as ratios to a baseline in the same run. It needs an otherwise idle machine.

    python benchmarks/speed.py [PART...]

Each row gives the work, the two figures, their ratio, the same ratio of processor time (which a
busy machine disturbs less), and the goal. The part `rivals` needs AVALANCHE_PYTHON, the Python of
an environment with avalanche-lib.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import DATA, WORK, arrays, main, pair, row
from huggingface_hub import hf_hub_download
from PIL import Image

import igre
from igre.backbones.builtin import BUILT_IN
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings

HERE, PHOTOS = Path(__file__).parent, DATA / "grocery-20" / "train"
IGRE, BASELINE = [sys.executable, "-m", "igre"], [sys.executable, HERE / "baseline.py"]
PHOTO = min(PHOTOS.glob("*/*"))
BACKBONES, ON_CPU = ("base", "small"), ("--device", "cpu")
scratch = Path(tempfile.mkdtemp())
compileall.compile_dir(Path(igre.__file__).parent, quiet=1)  # as pip does for every package

# A child's peak memory starts at its parent's, so a small process stands between the two.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
out = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
unit = 1e6 if sys.platform == "darwin" else 1e3
used = resource.getrusage(resource.RUSAGE_CHILDREN)
seconds = [time.perf_counter() - start, used.ru_utime + used.ru_stime]
print(json.dumps([*seconds, used.ru_maxrss / unit, out]))
"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float
    output: str


def measure(*command, **environment):
    """What a command costs, with no network."""
    launched = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    quiet = os.environ | {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"} | environment
    return Cost(*json.loads(subprocess.check_output(launched, env=quiet)))


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report(work, first, second, unit, goal, at_most=False, processor=""):
    ratio = first / second
    met = "met" if (ratio <= goal if at_most else ratio >= goal) else "MISSED"
    wanted = f"{'at most' if at_most else 'at least'} {goal}"
    row(work, f"{first:.4g} / {second:.4g} {unit}", f"{ratio:.2f}", processor, wanted, met)


def report_time(work, first, second, goal, at_most=False):
    processor = f"{first.processor_seconds / second.processor_seconds:.2f}"
    report(work, first.seconds, second.seconds, "s", goal, at_most, processor)


def report_memory(first, second, goal, at_most=False):
    report("Its peak memory", first.megabytes, second.megabytes, "MB", goal, at_most)


def large_photos():
    """100 different JPEGs of 12 megapixels, with grain, so that they weigh what a phone's do."""
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for path in sorted(PHOTOS.glob("*/*"))[::4]:
        large = WORK / "12-megapixels" / path.parent.name / f"{path.stem}.jpg"
        if not large.exists():
            large.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(large, quality=90)
    return WORK / "12-megapixels"


def prepare(backbone):
    """Download the weights for both sides, and leave igre's graph in its cache."""
    hf_hub_download(BUILT_IN[backbone].repository, "model.safetensors")
    igre.Classifier(backbone, device="cpu").embed([PHOTO])


def has_vnni():
    """Whether the processor has instructions for int8 products, as far as Linux tells."""
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "vnni" in flags.read_text()


def photos(backbone, large):
    prepare(backbone)
    name, folder = ("100 of 12 megapixels", large_photos()) if large else ("400 photos", PHOTOS)
    model = scratch / f"{backbone}, {name}"
    theirs = measure(*BASELINE, backbone, "learn", f"{model}.pt", folder)
    ours = measure(*IGRE, "learn", f"{model}.igre", folder, "--backbone", backbone, *ON_CPU)
    goal = 5 if has_vnni() else 2
    report_time(f"`{backbone}`, {name} to a model: baseline / igre", theirs, ours, goal)


def repeats():
    prepare("base")
    folder, model = shutil.copytree(PHOTOS, scratch / "growing"), scratch / "growing.igre"
    first = measure(*IGRE, "learn", model, folder, *ON_CPU)
    new = min((DATA / "grocery-20" / "test" / PHOTO.parent.name).iterdir())
    shutil.copy(new, folder / PHOTO.parent.name / f"new{new.suffix}")
    again = measure(*IGRE, "learn", model, folder, *ON_CPU)
    report_time("Teaching 400 photos / the same and one more", first, again, 5)


def cold():
    import torch

    for backbone in BACKBONES:
        prepare(backbone)
        model, means = synthetic_model(backbone, 20, 20), scratch / "means.pt"
        torch.save((list(range(20)), torch.randn(20, BUILT_IN[backbone].width)), means)
        theirs = min(measure(*BASELINE, backbone, "predict", means, PHOTO) for _ in range(3))
        ours = min(measure(*IGRE, "predict", model, PHOTO) for _ in range(3))
        report_time(
            f"`{backbone}`, a prediction from a cold process: baseline / igre", theirs, ours, 6
        )
        report_memory(theirs, ours, 3)
        first = min(
            measure(*IGRE, "predict", model, PHOTO, IGRE_CACHE=tempfile.mkdtemp(dir=scratch))
            for _ in range(3)
        )
        report_time("The first prediction ever: the baseline's cold one / igre", theirs, first, 1)


def install():
    """The size of a fresh environment with the base install, pip and compiled modules included."""
    subprocess.run([sys.executable, "-m", "venv", home := scratch / "venv"], check=True)
    subprocess.run([home / "bin" / "python", "-m", "pip", "install", "-q", HERE.parent], check=True)
    size = sum(path.lstat().st_size for path in home.rglob("*") if path.is_file()) / 1e6
    row(
        "The base install",
        f"{size:.0f} MB",
        "",
        "",
        "at most 550",
        "met" if size <= 550 else "MISSED",
    )


def rivals():
    files = pair("cifar100-resnet18")
    (x, y), (test_x, _) = map(arrays, files)
    theirs = measure(os.environ["AVALANCHE_PYTHON"], HERE / "avalanche_times.py", *files).output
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


def synthetic(classes, each, width=384):
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((classes, each, width), np.float32)
    embeddings += rng.standard_normal((classes, 1, width), np.float32)
    labels = [f"class {n}" for n in range(classes) for _ in range(each)]
    return embeddings.reshape(-1, width), labels


def synthetic_model(backbone, classes, each):
    """The file of a model that reads photos with the backbone, but was taught random rows."""
    spec = BackboneSpec.of_built_in(backbone)
    width = BUILT_IN[backbone].width + spec.early_width
    model, path = igre.Classifier(), scratch / f"{backbone}-{classes}-{each}.igre"
    model.learn(Embeddings(*synthetic(classes, each, width), spec.to_dict()))
    model.save(path)
    return path


def one_size(classes, each, queries):
    """The costs of the commands that learn and predict."""
    x, y = synthetic(classes, each)
    np.savez(scratch / "train.npz", embeddings=x, labels=y)
    np.savez(scratch / "test.npz", embeddings=x[:queries])
    model = scratch / f"{classes}-{each}.igre"
    learning = measure(*IGRE, "learn", model, scratch / "train.npz")
    return learning, measure(*IGRE, "predict", model, scratch / "test.npz", "--format", "csv")


def growth(name, *sizes):
    results = [one_size(*size) for size in sizes]
    for work, large, small in zip(("Learning", "Predicting"), *results, strict=True):
        report_time(f"{work}, {name}", large, small, 12, at_most=True)
        report_memory(large, small, 12, at_most=True)


def many_classes():
    prepare("base")
    answering, correcting = [], []
    for classes in (1000, 10):
        model = synthetic_model("base", classes, 30)
        answering.append(min(measure(*IGRE, "predict", model, PHOTO) for _ in range(3)))
        correcting.append(
            min(
                measure(*IGRE, "learn", model, photo, "--label", "class 0", *ON_CPU)
                for photo in sorted(PHOTO.parent.iterdir())[:3]
            )
        )
    report_time("A cold prediction, 1,000 / 10 classes of 30", *answering, 2, at_most=True)
    report_time("One correction, likewise", *correcting, 2, at_most=True)


try:
    main(
        **{f"photos_{x}": partial(photos, x, large=False) for x in BACKBONES},
        **{f"large_{x}": partial(photos, x, large=True) for x in BACKBONES},
        repeats=repeats,
        cold=cold,
        many_classes=many_classes,
        more_images=partial(
            growth, "200,000 / 20,000 images", (100, 2000, 200_000), (100, 200, 20_000)
        ),
        more_classes=partial(growth, "5,000 / 500 classes", (5000, 10, 5000), (500, 10, 5000)),
        install=install,
        rivals=rivals,
        langevin=langevin,
    )
finally:
    shutil.rmtree(scratch)
