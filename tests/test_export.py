"""The exported file answers as the model does."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import COLOURS, QUICK_ABP, blobs, photo
from PIL import Image

import igre
from igre.backbones.graphs import NoGraphError
from igre.data.images import read_pixels
from igre.export import backbone, export_onnx, steps, writing

THREE = dict.fromkeys(["red", "green", "blue"], 12)


def taught(tiny, counts=THREE, precision="float32", **options):
    model = igre.Classifier(tiny, precision=precision, **options)
    labels = [colour for colour, count in counts.items() for _ in range(count)]
    model.learn([photo(colour, seed) for seed, colour in enumerate(labels)], labels)
    return model


def queries():
    """Photos of taught and untaught colours, and fades that cross the borders between classes."""
    plain = [photo(colour, seed) for colour in COLOURS for seed in (900, 901, 902)]
    fades = [Image.blend(plain[0], plain[3], share) for share in np.linspace(0, 1, 41)]
    return np.stack([np.asarray(one) for one in plain + fades])


def answers(path, images):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    return labels, *session.run(["probabilities", "known"], {"image": images})


def check_same_answers(model, path, reject=0.05):
    export_onnx(model, path, model.backbone.precision, reject)
    labels, probabilities, known = answers(path, queries())
    expected = model.predict(list(queries()), top=len(labels), reject=reject)
    table = [[dict(one.top)[label] for label in labels] for one in expected]
    np.testing.assert_allclose(probabilities, table, atol=2e-3)
    assert known.tolist() == [one.known for one in expected]
    return known


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"head": head} for head in ("linear", "logistic", "svm", "mlp")),
        {"generator": "abp", "settings": QUICK_ABP},
    ],
    ids=lambda options: options.get("head", options.get("generator", "default")),
)
def test_every_generator_and_head(tiny, tmp_path, options):
    known = check_same_answers(taught(tiny, **options), tmp_path / "model.onnx")
    assert known.any() and not known.all()


@pytest.mark.parametrize(
    ("counts", "head"),
    [
        ({"red": 12}, "bayes"),
        ({"red": 12}, "linear"),
        ({"red": 1, "green": 1}, "bayes"),
        ({"red": 130, "green": 80, "blue": 2}, "bayes"),
    ],
    ids=["one class", "one class, replay", "one image each", "large beside small"],
)
def test_any_size_of_class(tiny, tmp_path, counts, head):
    known = check_same_answers(taught(tiny, counts, head=head), tmp_path / "model.onnx")
    assert known.any() and not known.all()


def test_embeddings_that_are_scaled_with_a_root(tiny, tmp_path):
    model = igre.Classifier(tiny, precision="float32")
    values, labels = blobs({"never negative": 5}, width=48)
    model.learn(np.abs(values), labels)
    model.learn(
        [photo(colour, seed) for colour in THREE for seed in range(8)], np.repeat([*THREE], 8)
    )
    assert model.learner.scaling.root
    check_same_answers(model, tmp_path / "model.onnx")


def test_reject_is_fixed_in_the_file(tiny, tmp_path):
    model = taught(tiny)
    none, few, many = (
        check_same_answers(model, tmp_path / f"{reject}.onnx", reject) for reject in (0, 0.05, 0.6)
    )
    assert len(none) == none.sum() > few.sum() > many.sum()


def test_labels_follow_a_renamed_class(tiny, tmp_path):
    model = taught(tiny, head="linear")
    model.rename("blue", 'żółć "x"')
    check_same_answers(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "shape", [(1, 1), (7, 300), (32, 32), (32, 90), (90, 32), (20, 20), (33, 31), (900, 1200)]
)
def test_resizing_equals_pillow(shape):
    graph = onnx.parser.parse_graph("g (uint8[h, w, 3] picture) => (uint8[1, 32, 32, 3] pixels) {}")
    writing._append(graph, [steps.resize(32)])
    opsets = [onnx.helper.make_opsetid("", 20)]
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    # Pillow may do the two axes in either order, which matters only where a pass is clipped.
    picture = np.random.default_rng(0).choice(np.uint8([60, 195]), (*shape, 3))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    pixels = session.run(None, {"picture": picture})[0][0]
    np.testing.assert_allclose(pixels.astype(int), read_pixels(picture, 32), atol=1)


@pytest.mark.parametrize("refused", [(), ("int8", "small")], ids=["arithmetic", "weights only"])
def test_int8_is_small_and_ignores_the_rest_of_the_batch(tiny, tmp_path, monkeypatch, refused):
    def choosy(spec, kind, progress, graph=backbone.graph):
        if kind in refused:
            raise NoGraphError("int8 changes its embeddings")
        return graph(spec, kind, progress)

    monkeypatch.setattr(backbone, "graph", choosy)
    model, images = taught(tiny), queries()
    export_onnx(model, full := tmp_path / "full.onnx", "float32")
    export_onnx(model, small := tmp_path / "small.onnx")
    assert small.stat().st_size < full.stat().st_size / 2
    labels, together, _ = answers(small, images)
    assert [labels[row] for row in together[:9].argmax(axis=1)] == np.repeat([*THREE], 3).tolist()
    assert np.abs(together - answers(full, images)[1]).mean() < 0.02
    np.testing.assert_array_equal(answers(small, images[30:31])[1], together[30:31])


def test_the_file_is_valid_and_names_no_folder(tiny, tmp_path):
    export_onnx(taught(tiny), path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    for folder in (tiny.parent, Path(igre.__file__).parent):
        assert str(folder).encode() not in path.read_bytes()


def test_the_example_in_the_docs(tiny, photos, run, tmp_path):
    run("learn", tmp_path / "shop.igre", photos, "--backbone", tiny)
    run("export", tmp_path / "shop.igre", "-o", tmp_path / "shop.onnx", "--reject", 0)
    exif = Image.Exif()
    exif[0x0112] = 6
    lopsided = photo("green", 99)
    lopsided.paste(COLOURS["red"], (0, 0, 16, 40))
    lopsided.save(tmp_path / "photo.jpg", exif=exif)
    page = (Path(__file__).parents[1] / "docs" / "export.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    guard = "import sys; sys.modules.update(igre=None, torch=None, onnx=None)\n"
    printed = subprocess.check_output([sys.executable, "-c", guard + example], cwd=tmp_path)
    label, confidence = printed.decode().split()
    expected = igre.Classifier.load(tmp_path / "shop.igre").predict(tmp_path / "photo.jpg")[0]
    assert label == expected.label
    assert float(confidence) == pytest.approx(expected.confidence, abs=0.02)


def test_the_default_file_answers_as_predict_does_with_its_names_beside_it(run, photos, tmp_path):
    run("learn", model := tmp_path / "shop.igre", photos, "--backbone", "small")
    run("rename", model, "blue", "żółć")
    path = tmp_path / "shop.onnx"
    assert "shop.labels.json" in run("export", model, "-o", path).out
    assert path.stat().st_size < 35e6
    images = np.stack([read_pixels(one, 224) for one in queries()[::4]])
    labels, probabilities, known = answers(path, images)
    assert json.loads((tmp_path / "shop.labels.json").read_bytes()) == labels
    expected = igre.Classifier.load(model).predict(list(images))
    assert [labels[row] for row in probabilities.argmax(axis=1)] == [x.label for x in expected]
    assert known.tolist() == [one.known for one in expected]
    np.testing.assert_allclose(probabilities.max(1), [x.confidence for x in expected], atol=0.01)


@pytest.mark.parametrize("name", ["model.onnx", "model.labels.json"])
def test_an_existing_file_is_kept(tiny, tmp_path, name):
    model, path = taught(tiny), tmp_path / "model.onnx"
    (tmp_path / name).write_text("mine")
    with pytest.raises(igre.IgreError, match="already exists"):
        export_onnx(model, path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["mine"]
    export_onnx(model, path, overwrite=True)
    assert answers(path, queries())[0] == sorted(THREE)


def test_refusals_leave_no_file(tiny, tmp_path, monkeypatch):
    def check_refused(model, reason, *options):
        with pytest.raises(igre.IgreError, match=reason):
            export_onnx(model, tmp_path / "model.onnx", *options)
        assert not list(tmp_path.iterdir())

    check_refused(igre.Classifier(tiny), "no classes")
    for asked, reason in ((None, "names no backbone"), (tiny, "wide"), (len, "Python function")):
        model = igre.Classifier(asked)
        model.learn(*blobs(THREE))
        check_refused(model, reason)
    model = taught(tiny)
    check_refused(model, "float32 or int8", "float16")
    check_refused(model, "share to reject", "float32", 1)
    monkeypatch.setattr(writing, "MAX_BYTES", 1000)
    check_refused(model, "ONNX allows")


def test_an_answer_under_the_least_confidence_is_not_known(tiny, tmp_path):
    model, path = taught(tiny), tmp_path / "model.onnx"
    export_onnx(model, path, "float32", reject=0, min_confidence=0.7)
    _, _, known = answers(path, queries())
    expected = model.predict(list(queries()), reject=0, min_confidence=0.7)
    assert known.tolist() == [one.sure for one in expected] and 0 < known.sum() < len(known)
