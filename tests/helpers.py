"""Small data for tests."""

import zlib

import numpy as np
from PIL import Image

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 40),
    "blue": (30, 40, 220),
    "yellow": (230, 220, 30),
    "purple": (170, 30, 200),
}
QUICK_ABP = {"latent_size": 4, "width": 16, "min_batches": 15, "replay": 30, "head_replay": 60}


def photo(colour, seed=0):
    """A noisy picture of one of `COLOURS`."""
    rng = np.random.default_rng([seed, *COLOURS[colour]])
    pixels = rng.normal(COLOURS[colour] + rng.normal(0, 10, 3), 20, (40, 48, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_photos(folder, colours, count, seed=0):
    """A folder of class folders."""
    for colour in colours:
        (folder / colour).mkdir(parents=True, exist_ok=True)
        for number in range(seed, seed + count):
            photo(colour, number).save(folder / colour / f"{number}.png")
    return folder


def blobs(counts, seed=0, width=24, spread=0.3):
    """Embeddings and labels for {name: count}. A class's centre depends on its name alone."""
    rows, labels = [], []
    for name, count in counts.items():
        key = zlib.crc32(name.encode())
        centre = np.random.default_rng(key).normal(size=width)
        rows.append(centre + np.random.default_rng([seed, key]).normal(0, spread, (count, width)))
        labels += [name] * count
    return np.concatenate(rows).astype(np.float32), labels


def write_blobs(path, counts, seed=0, **extra):
    """An embeddings file."""
    embeddings, labels = blobs(counts, seed)
    np.savez(path, embeddings=embeddings, labels=labels, **extra)
    return path


def labels_of(model, inputs):
    return [one.label for one in model.predict(inputs)]
