"""Two lessons of handwritten digits. The first is deleted before the second arrives, unlabelled."""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize

from igre.classifier import Classifier
from igre.data.dataset import Embeddings
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.embedding import embed
from igre.errors import IgreError
from igre.system.extras import installed
from igre.types import Array, Progress

_IMAGES, _TEST_IMAGES, _MARGIN = 500, 150, 4
_FINETUNE = "fine-tuned head, no memory"
_UPDATES = 100


@dataclass(frozen=True)
class Demo:
    """What the demo showed."""

    scores: dict[str, list[float]]
    """Each learner's accuracy on 0-4 after lesson 1, and on 0-4 and 5-9 after lesson 2."""
    groups: list[Counter[str]]
    """The true digits in each group of the second lesson."""
    ungrouped: int


def write_digits(folder: Path) -> dict[str, str]:
    """Write a random 500 of scikit-learn's digits as the folders lesson-1, lesson-2 and test.

    The images of lesson-2 are loose. Returns each file's digit, by its path.
    """
    digits, truth = load_digits(), {}
    chosen = np.random.default_rng(0).permutation(len(digits.images))[:_IMAGES]
    for rank, index in enumerate(chosen):
        digit = digits.target[index]
        lesson = f"lesson-1/{digit}" if digit < 5 else "lesson-2"
        path = folder / (f"test/{digit}" if rank < _TEST_IMAGES else lesson) / f"{index:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        ink = np.pad(digits.images[index], _MARGIN) / 16
        image = Image.fromarray(np.uint8(255 - 255 * ink))
        image.resize((64, 64), Image.Resampling.BICUBIC).save(path)
        truth[str(path)] = str(digit)
    return truth


def run_demo(
    folder: Path, backbone: str | None, device: str, precision: str, progress: Progress
) -> Demo:
    """Teach both lessons to each learner.

    It leaves digits.igre and the test images in `folder`, and with PyTorch digits-abp.igre too.
    """
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise IgreError(f"{folder} already exists. Choose a new folder for the demo.")
    models = {
        name: Classifier(backbone, name, device=device, precision=precision, progress=progress)
        for name in (["factor", "abp"] if installed("torch") else ["factor"])
    }
    main = models["factor"]  # which embeds once, for all the learners
    main.backbone.embedder(progress)  # a failed download leaves no folder behind
    digit_of = write_digits(folder)
    test = embed(main, read_labelled(folder / "test", None, Reading()))
    truth = np.array(test.labels, int)
    finetune = MLPClassifier(hidden_layer_sizes=(), random_state=0)
    scores: dict[str, list[float]] = {name: [] for name in (*models, _FINETUNE)}

    def teach(lesson: Embeddings, *tested: Array) -> None:
        for _ in range(_UPDATES):
            finetune.partial_fit(
                _scaled(lesson.values), np.array(lesson.labels, int), classes=np.arange(10)
            )
        answers = {_FINETUNE: finetune.predict(_scaled(test.values))}
        for name, model in models.items():
            model.learn(lesson)
            model.save(folder / ("digits.igre" if name == "factor" else f"digits-{name}.igre"))
            answers[name] = model.learner.predict(test.values).astype(int)
        for name, labels in answers.items():
            scores[name] += [float(np.mean((labels == truth)[rows])) for rows in tested]

    teach(embed(main, read_labelled(folder / "lesson-1", None, Reading())), truth < 5)
    shutil.rmtree(folder / "lesson-1")
    pile = embed(main, read_unlabelled(folder / "lesson-2"))
    found = main.group(pile)
    rows = [row for row, one in enumerate(found) if one.group]
    groups: dict[int | None, Counter[str]] = defaultdict(Counter)
    for row in rows:
        groups[found[row].group][digit_of[found[row].input]] += 1
    # A person would name each group after what most of its images show.
    names = [groups[found[row].group].most_common(1)[0][0] for row in rows]
    teach(Embeddings(pile.values[rows], names, pile.backbone), truth < 5, truth >= 5)
    shutil.rmtree(folder / "lesson-2")
    in_order = [groups[number + 1] for number in range(len(groups))]
    return Demo(scores, in_order, len(found) - len(rows))


def _scaled(embeddings: Array) -> Array:
    """The embeddings with entries of about 1, which the usual learning rate suits."""
    return np.asarray(normalize(embeddings) * embeddings.shape[1] ** 0.5)
