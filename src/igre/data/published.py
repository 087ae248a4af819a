"""CIFAR-10/100, CUB-200-2011 and ImageNet, in the layouts in which their authors publish them."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from igre.data.dataset import Images
from igre.data.folders import Folder
from igre.data.tables import read_text
from igre.errors import DataError


def read_published(root: Path, split: str) -> Images | None:
    """The "train" or "test" split of the data set at `root`; None if it is none of these."""
    try:
        if (root / "batches.meta").is_file():
            parts = [f"data_batch_{n}" for n in range(1, 6)] if split == "train" else ["test_batch"]
            return _cifar(root, parts, "batches.meta", "label")
        if (root / "meta").is_file() and (root / split).is_file():
            return _cifar(root, [split], "meta", "fine_label")
        if (root / "train_test_split.txt").is_file():
            return _cub(root, split)
        if (root / "ILSVRC2012_devkit_t12").is_dir():
            return _imagenet(root, split)
    except (OSError, LookupError, EOFError, pickle.UnpicklingError) as error:
        raise DataError(f"The data set in {root} is incomplete or damaged: {error}.") from error
    return None


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR is published as pickles. This reader builds arrays, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.numeric", "_frombuffer"),
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("_codecs", "encode"),
        }
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {
            _text(key): value
            for key, value in _ArrayUnpickler(file, encoding="latin1").load().items()
        }


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _cifar(root: Path, parts: list[str], meta: str, key: str) -> Images:
    names = [_text(name) for name in _unpickle(root / meta)[f"{key}_names"]]
    batches = [_unpickle(root / part) for part in parts]
    planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = [names[label] for batch in batches for label in batch[f"{key}s"]]
    return Images(list(planes.transpose(0, 2, 3, 1)), labels)


def _cub(root: Path, split: str) -> Images:
    def table(name: str) -> dict[str, str]:
        return dict(line.split(maxsplit=1) for line in read_text(root / name).splitlines() if line)

    files, names, classes = map(table, ("images.txt", "classes.txt", "image_class_labels.txt"))
    present = {number for number, name in names.items() if (root / "images" / name).is_dir()}
    chosen = [
        image
        for image, is_training in table("train_test_split.txt").items()
        if (is_training == "1") == (split == "train") and classes[image] in present
    ]
    found = Images(
        [root / "images" / files[i] for i in chosen], [names[classes[i]] for i in chosen]
    )
    if len(present) < len(names):
        found.notes.append(f"{root} has images for {len(present)} of its {len(names)} classes.")
    return found


def _imagenet(root: Path, split: str) -> Images:
    """The three archives, each unpacked into a folder of its own name; `val` is the test split."""
    if split == "train":
        return Folder.read(root / "ILSVRC2012_img_train").classes("top", "igre benchmark {} TEST")
    from scipy.io import loadmat

    data = root / "ILSVRC2012_devkit_t12" / "data"
    synsets = loadmat(data / "meta.mat", squeeze_me=True)["synsets"]
    names = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    truth = read_text(data / "ILSVRC2012_validation_ground_truth.txt").split()
    folder = root / "ILSVRC2012_img_val"
    return Images(
        [folder / f"ILSVRC2012_val_{number + 1:08}.JPEG" for number in range(len(truth))],
        [names[int(label)] for label in truth],
    )
