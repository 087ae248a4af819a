"""Two lessons of handwritten digits, with the first lesson's images deleted before the second."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize

from igre.classifier import Classifier
from igre.data.dataset import Embeddings
from igre.data.sources import Reading, read_labelled
from igre.embedding import embed
from igre.errors import IgreError
from igre.system.extras import installed
from igre.types import Array, Progress

_IMAGES, _TEST_IMAGES, _MARGIN = 500, 150, 4
_FINETUNE = "fine-tuned head, no memory"
_UPDATES = 100


def write_digits(folder: Path) -> None:
    """Write a random 500 of scikit-learn's digits as the folders lesson-1, lesson-2 and test."""
    digits = load_digits()
    for rank, index in enumerate(
        np.random.default_rng(0).permutation(len(digits.images))[:_IMAGES]
    ):
        digit = digits.target[index]
        part = "test" if rank < _TEST_IMAGES else "lesson-1" if digit < 5 else "lesson-2"
        path = folder / part / str(digit) / f"{index:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        ink = np.pad(digits.images[index], _MARGIN) / 16
        Image.fromarray(np.uint8(255 - 255 * ink)).resize((64, 64), Image.Resampling.BICUBIC).save(
            path
        )


def run_demo(
    folder: Path, backbone: str | None, device: str, precision: str, progress: Progress
) -> dict[str, list[float]]:
    """Each learner's accuracy on 0-4 after the first lesson, and on 0-4 and 5-9 after the second.

    It leaves digits.igre and the test images in `folder`, and with PyTorch digits-abp.igre too.
    """
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise IgreError(f"{folder} already exists. Choose a new folder for the demo.")
    models = {
        name: Classifier(backbone, name, device=device, precision=precision, progress=progress)
        for name in (["factor", "abp"] if installed("torch") else ["factor"])
    }
    models["factor"].backbone.embedder(progress)  # a failed download leaves no folder behind
    write_digits(folder)

    def embedded(part: str) -> Embeddings:  # once, for all the learners
        return embed(models["factor"], read_labelled(folder / part, None, Reading()))

    test, finetune = embedded("test"), MLPClassifier(hidden_layer_sizes=(), random_state=0)
    truth = np.array(test.labels, int)
    scores: dict[str, list[float]] = {name: [] for name in (*models, _FINETUNE)}
    for part, tested in (("lesson-1", [truth < 5]), ("lesson-2", [truth < 5, truth >= 5])):
        lesson = embedded(part)
        for _ in range(_UPDATES):
            finetune.partial_fit(
                _scaled(lesson.values), np.array(lesson.labels, int), classes=np.arange(10)
            )
        answers = {_FINETUNE: finetune.predict(_scaled(test.values))}
        for name, model in models.items():
            model.learn(lesson)
            model.save(folder / ("digits.igre" if name == "factor" else f"digits-{name}.igre"))
            answers[name] = model.learner.predict(test.values).astype(int)
        shutil.rmtree(folder / part)
        for name, labels in answers.items():
            scores[name] += [float(np.mean((labels == truth)[rows])) for rows in tested]
    return scores


def _scaled(embeddings: Array) -> Array:
    """The embeddings with entries of about 1, which the usual learning rate suits."""
    return np.asarray(normalize(embeddings) * embeddings.shape[1] ** 0.5)
