"""A model in daily use: corrections, camera frames, repeats, merges and old age."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, PHOTO_SETS, main, rank_in_class, row
from photo_sets import data, few, some, taught
from PIL import Image, ImageEnhance

import igre
from igre.evaluation import evaluate
from igre.storage.locking import history_folder


def standing(model, test):
    """The accuracy and the mean confidence, in percent."""
    found = evaluate(model, test)
    return 100 * found.to_dict()["accuracy"], 100 * found.confidence.mean()


def misjudged(model, pool, order):
    """The photos that the model gets wrong, each by the time that its turn comes."""
    for index in order:
        photo = some(pool, [index])
        if model.predict(photo, top=1)[0].label != photo.labels[0]:
            yield photo


def catalogue():
    pool, test, stops = data("grocery", "train"), data("grocery", "test"), (0, 1, 5, 10, 20, 40, 80)
    runs = []
    for seed in range(3):
        model = taught(data("grocery", "catalogue"))
        photos = misjudged(model, pool, np.random.default_rng(seed).permutation(len(pool.values)))
        runs.append([])
        for done in range(max(stops) + 1):
            runs[-1] += [standing(model, test)] if done in stops else []
            model.learn(next(photos))
    row("corrections", *stops)
    for title, figures in zip(("accuracy", "confidence"), np.mean(runs, axis=0).T, strict=True):
        row(title, *(f"{figure:.1f}" for figure in figures))


def five_images():
    """Five images a class, and then up to 30 of the other training photos that are misjudged."""
    row("set", "corrections", "accuracy", "confidence")
    for name in PHOTO_SETS:
        pool = data(name, "train")
        model, others = taught(few(pool, 5)), np.flatnonzero(rank_in_class(pool.labels) >= 5)
        photos = misjudged(model, pool, np.random.default_rng(0).permutation(others))
        done = sum(bool(model.learn(photo)) for _, photo in zip(range(30), photos, strict=False))
        row(name, done, *(f"{figure:.1f}" for figure in standing(model, data(name, "test"))))


def corrected():
    """Each wrong or unknown test photo of grocery-20 is taught under its name."""
    model, test = taught(data("grocery-20", "train")), data("grocery-20", "test")

    def is_right(index):
        answer = model.predict(some(test, [index]))[0]
        return answer.known and answer.label == test.labels[index]

    at_once = {}
    for index in range(len(test.values)):
        if not is_right(index):
            at_once[index] = not model.learn(some(test, [index])).unrecognised
    print(f"Of {len(at_once)}, right and known at once: {sum(at_once.values())}")
    print(f"and after all of them: {sum(map(is_right, at_once))}")


def shaken(photo, rng):
    """A frame from a hand-held camera: turned, shifted and a little brighter or darker."""
    width, height = photo.size
    left, top = rng.uniform(0, 0.08, 2)
    frame = photo.rotate(rng.uniform(-3, 3), Image.Resampling.BICUBIC)
    frame = frame.crop((left * width, top * height, (left + 0.92) * width, (top + 0.92) * height))
    return ImageEnhance.Brightness(frame).enhance(rng.uniform(0.94, 1.06))


def frames():
    rng, folders = np.random.default_rng(1), sorted((DATA / "grocery-20" / "train").iterdir())[1::4]
    pictures = [shaken(Image.open(max(x.iterdir())), rng) for x in folders for _ in range(30)]
    names, model = [folder.name for folder in folders], igre.Classifier()
    report = model.learn(pictures, np.repeat(names, 30))
    scores = evaluate(model, data("grocery-20", "test")).to_dict()
    print(f"Scenes: {report.few_scenes}. Recall promised: {report.recall}")
    print(f"Ordinary photos: {scores['accuracy']:.0%} right, {scores['unknown_rate']:.0%} unknown")


def merges():
    """Each day, two copies of a model are each given two corrections, and merged."""
    row("start", "histories", "images", "accuracy", "one model's images", "its accuracy")
    starts = {"grocery, catalogue": ("grocery", data("grocery", "catalogue"))}
    starts |= {f"{x}, five images": (x, few(data(x, "train"), 5)) for x in ("grocery", "tomato")}
    for title, (name, start) in starts.items():
        pool, test = data(name, "train"), data(name, "test")
        for keep in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                one, shop = taught(start), Path(folder) / "shop.igre"
                one.save(shop)
                unused = np.flatnonzero(rank_in_class(pool.labels) >= 5)
                photos = misjudged(one, pool, np.random.default_rng(0).permutation(unused))
                for _ in range(20 if name == "grocery" else 7):
                    copies = [shutil.copy(shop, shop.with_stem(x)) for x in ("till", "store")]
                    for path in copies * 2:
                        one.learn(photo := next(photos))
                        with igre.Classifier.editing(path) as model:
                            model.learn(photo)
                        if not keep:
                            shutil.rmtree(history_folder(path))
                    with igre.Classifier.editing(shop) as model:
                        model.merge(*copies)
                both = (
                    (sum(x.classes.values()), f"{standing(x, test)[0]:.1f}") for x in (model, one)
                )
                row(title, keep, *(cell for pair in both for cell in pair))


def look_alikes():
    """Two models have half of each class's photos, under different names."""
    row("set", "the same class named", "a different class named")
    for name in PHOTO_SETS:
        pool = data(name, "train")
        labels, first = np.array(pool.labels), rank_in_class(pool.labels) % 2 == 0
        shared = np.isin(labels, sorted(set(labels))[::2])
        other = some(pool, ~first)
        other.labels = [f"{label} again" for label in other.labels]
        found = taught(some(pool, first & shared)).merge(taught(other)).look_alikes
        same = [found.get(f"{x} again") == x for x in set(labels[shared])]
        different = [f"{x} again" in found for x in set(labels[~shared])]
        row(name, f"{np.mean(same):.0%}", f"{np.mean(different):.0%}")


def age():
    """A correction's time on a file, and the sizes, with random embeddings of width 384.

    A copy is kept at each age, and the copies are timed in turn, so that all meet the same machine.
    """
    row("classes", "corrections so far", "ms a correction", "model, MB", "history, MB")
    for classes, stops in ((20, (200, 1000, 2000)), (5000, (25, 50))):
        rng = np.random.default_rng(0)
        centres = rng.standard_normal((classes, 384), np.float32)

        def photos(rows, rng=rng, centres=centres):
            return centres[rows] + rng.standard_normal((len(rows), 384), np.float32), rows

        def correct(path, label, photos=photos):
            start = time.process_time()
            with igre.Classifier.editing(path) as model:
                model.learn(*photos([label]))
            return time.process_time() - start

        with tempfile.TemporaryDirectory() as folder:
            (live := Path(folder) / "live").mkdir()
            model = igre.Classifier()
            model.learn(*photos(np.arange(classes).repeat(130 if classes == 20 else 6)))
            model.save(live / "model.igre")
            copies = []
            for done in range(1, max(stops) + 1):
                correct(live / "model.igre", done % classes)
                if done in stops:
                    copies.append(shutil.copytree(live, live.with_name(str(done))) / "model.igre")
            times = np.median([[correct(path, n) for path in copies] for n in range(20)], axis=0)
            for done, path, seconds in zip(stops, copies, times, strict=True):
                kept = sum(file.stat().st_size for file in history_folder(path).glob("*/*"))
                sizes = (f"{size / 1e6:.2f}" for size in (path.stat().st_size, kept))
                row(classes, done, f"{1000 * seconds:.1f}", *sizes)


main(
    catalogue=catalogue,
    five_images=five_images,
    corrected=corrected,
    frames=frames,
    merges=merges,
    look_alikes=look_alikes,
    age=age,
)
