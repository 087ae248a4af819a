"""Compare exported files with `igre predict`, on test photos and on 12-megapixel copies of them.

    python benchmarks/export_check.py FOLDER

FOLDER has train/ and test/, each a folder of class folders. The exported files run in a process
that imports only ONNX Runtime, NumPy and Pillow. The exit status is 1 if a goal is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import igre
from igre.data.images import read_image
from igre.data.sources import Reading, read_labelled
from igre.export import export_onnx

LEAST_AGREEMENT, MOST_POINTS = 0.99, 1.5

DEVICE = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(igre=None, torch=None, onnx=None)  # importing these now fails
import numpy as np, onnxruntime
from PIL import Image, ImageOps

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
sessions = [onnxruntime.InferenceSession(path, options) for path in sys.argv[1:]]
labels = json.loads(sessions[0].get_modelmeta().custom_metadata_map["labels"])
answers = [[] for _ in sessions]
for path in json.load(sys.stdin):
    image = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[None]
    for session, given in zip(sessions, answers):
        probabilities, known = session.run(None, {"image": image})
        given.append([labels[probabilities[0].argmax()], bool(known[0])])
json.dump(answers, sys.stdout)
"""


def exported_answers(files, photos):
    """For each file, the label and `known` of each photo."""
    command = [sys.executable, "-c", DEVICE, *files]
    printed = subprocess.check_output(command, input=json.dumps(photos, default=str), text=True)
    return np.array(json.loads(printed), object)


def own_answers(model, photos):
    """The label and `known` of each photo."""
    return np.array([[one.label, one.known] for one in model.predict(photos, top=1)], object)


def enlarged(photo, path):
    """Write a 12-megapixel JPEG of the same shape."""
    picture = read_image(photo)
    factor = (12e6 / (picture.width * picture.height)) ** 0.5
    picture.resize([round(side * factor) for side in picture.size]).save(path, quality=90)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone")
    arguments = parser.parse_args()
    test = read_labelled(arguments.folder / "test", None, Reading())[0]
    model = igre.Classifier(arguments.backbone, device="cpu")
    model.learn(arguments.folder / "train")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        model.save(scratch / "model.igre")
        precise = igre.Classifier.load(scratch / "model.igre", device="cpu", precision="float32")
        files = [scratch / "float32.onnx", scratch / "int8.onnx"]
        for file in files:
            export_onnx(model, file, file.stem)
        sizes = [file.stat().st_size / 1e6 for file in files]
        copies = [enlarged(one, scratch / f"{row}.jpg") for row, one in enumerate(test.sources)]
        reference = own_answers(precise, test.sources)
        default = [own_answers(model, photos) for photos in (test.sources, copies)]
        small, large = (exported_answers(files, photos) for photos in (test.sources, copies))

    def accuracy(answers):
        return 100 * np.mean(answers[:, 0] == np.array(test.labels, object))

    def show(name, size, answers, on_copies):
        labels, known = (answers == reference).sum(axis=0)
        large = "" if on_copies is None else f"{accuracy(on_copies):.1f}%"
        print(f"| {name} | {size} | {labels} | {known} | {accuracy(answers):.1f}% | {large} |")

    print(f"{len(model.classes)} classes, {len(test.sources)} test photos\n")
    print("| | File | Same label | Same `known` | Accuracy | At 12 megapixels |")
    print("|---|--:|--:|--:|--:|--:|")
    show("`igre predict --precision float32`", "", reference, None)
    show("`igre predict`", "", *default)
    for file, size, *answers in zip(files, sizes, small, large, strict=True):
        show(f"Exported, {file.stem}", f"{size:.1f} MB", *answers)
    pairs = [(small[0], reference), (small[1], default[0])]
    exact, usual = (np.mean(theirs[:, 0] == ours[:, 0]) for theirs, ours in pairs)
    gap = max(
        abs(accuracy(x[1]) - accuracy(y)) for x, y in zip((small, large), default, strict=True)
    )
    print(f"\nThe float32 file gives {exact:.1%} of float32's labels (goal {LEAST_AGREEMENT:.0%}).")
    print(f"The int8 file gives {usual:.1%} of the labels of `igre predict`.")
    print(f"Its accuracy is within {gap:.1f} points of that (goal {MOST_POINTS}).")
    sys.exit(int(exact < LEAST_AGREEMENT or round(gap, 6) > MOST_POINTS))


if __name__ == "__main__":
    main()
