"""Images as Python programs hold them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, labels_of, photo
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import igre
from igre.data.dataset import Embeddings
from igre.data.images import read_image
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.sklearn import IGREClassifier, ImageEmbedder

NAMES = ["red", "blue"]
PIXELS = np.stack([np.asarray(photo(name)) for name in NAMES])


def assert_holds(data, expected, labels=None):
    for (part,) in (read_unlabelled(data), read_labelled(data, labels, Reading(label=None))):
        np.testing.assert_array_equal([np.asarray(read_image(x)) for x in part.sources], expected)
    return part.labels


class Pairs:
    classes = NAMES

    def __init__(self, images=PIXELS):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index], index


def test_tensors_with_channels_first_or_last():
    torch = pytest.importorskip("torch")
    last = torch.from_numpy(PIXELS)
    first = (last.permute(0, 3, 1, 2) / 255).requires_grad_()
    for batch in (last, first):
        assert assert_holds(batch, PIXELS, torch.tensor([7, 8])) == ["7", "8"]
        assert_holds(list(batch), PIXELS, NAMES)
        assert_holds(batch[0], PIXELS[:1], ["red"])
    (part,) = read_unlabelled(first.bfloat16())
    assert np.abs(np.asarray(read_image(part.sources[0]), int) - PIXELS[0]).max() <= 1
    assert isinstance(read_unlabelled(torch.rand(3, 8, requires_grad=True))[0], Embeddings)


def test_one_grey_array_is_one_image():
    grey = PIXELS[0, ..., 0]
    assert_holds(grey, [np.dstack([grey] * 3)], ["red"])
    assert read_labelled(grey, None, Reading(label="red"))[0].labels == ["red"]
    (rows,) = read_labelled(grey, range(len(grey)), Reading())
    assert rows.values.shape == grey.shape


def test_a_grey_array_of_floats_is_not_taught_as_embeddings():
    grey = np.asarray(photo("red").convert("L").resize((200, 200))) / 255
    with pytest.raises(igre.DataError, match="one grey image or 200 embeddings"):
        read_labelled(grey, None, Reading(label="red"))
    (rows,) = read_labelled(blobs({"a": 40})[0], None, Reading(label="a"))
    assert len(rows.values) == 40


def test_data_sets_of_pairs():
    assert assert_holds(Pairs(), PIXELS) == NAMES
    assert assert_holds(list(zip(PIXELS, NAMES, strict=True)), PIXELS) == NAMES
    assert assert_holds(Pairs(), PIXELS, ["x", "y"]) == ["x", "y"]


def test_torchvisions_data_sets(tiny, photos):
    vision = pytest.importorskip("torchvision")
    from torch.utils.data import DataLoader, Subset

    files = vision.datasets.ImageFolder(photos)
    tensors = vision.datasets.ImageFolder(photos, vision.transforms.ToTensor())
    model = igre.Classifier(tiny)
    model.learn(Subset(tensors, range(0, 36, 2)))
    assert model.classes == {"blue": 6, "green": 6, "red": 6}
    answers = model.predict(files)
    assert [x.input for x in answers] == [path for path, _ in files.samples]
    assert [x.label for x in answers] == [files.classes[y] for y in files.targets]
    with pytest.raises(igre.DataError, match="DataLoader"):
        model.predict(DataLoader(tensors, 4))


@pytest.mark.parametrize("library", ["pandas", "pyarrow", None])
def test_tables_of_paths_and_labels(tiny, photos, library):
    paths = sorted(photos.glob("*/*"))
    table = {"Label": [x.parent.name for x in paths], "path": list(map(str, paths)), "n": [1] * 36}
    truth = table["Label"]
    if library:
        module = pytest.importorskip(library)
        table = (
            module.DataFrame(table, range(36, 0, -1))
            if library == "pandas"
            else module.table(table)
        )
    model = igre.Classifier(tiny)
    model.learn(table)
    assert labels_of(model, table) == truth


def test_a_table_of_ids_and_a_table_of_numbers(photos):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"id": [3], "species": ["red"]})
    (part,) = read_labelled(table, None, Reading(images=photos / "red"))
    assert (part.sources, part.labels) == ([photos / "red" / "3.png"], ["red"])
    np.testing.assert_array_equal(read_unlabelled(pandas.DataFrame(np.eye(3)))[0].values, np.eye(3))
    with pytest.raises(igre.DataError, match="DataFrame has no column of images"):
        read_unlabelled(table)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"cat": ["1.png"], "dog": ["2.png"]}, "dict has no column"),
        (3, "type int"),
        (None, "NoneType"),
        (range(5), "range of int"),
        ([["a.png", "b.png", "c.png"]], "list of list"),
        (Pairs([{"pixels": 1}]), "Pairs of tuple"),
        (np.zeros((2, 2, 8, 8, 3)), "shape"),
        (np.zeros((64, 64, 13)), "13 bands"),
        (PIXELS / 127.5 - 1, "normalised"),
        ((PIXELS[0] / 255 - 0.45) / 0.225, "normalised"),
        (Pairs(PIXELS / 127.5 - 1), "normalised"),
    ],
)
def test_other_containers_are_refused_once(data, cause):
    for read in (read_unlabelled, lambda data: read_labelled(data, None, Reading(label="x"))):
        with pytest.raises(igre.DataError, match=cause):
            read(data)


def test_a_scikit_learn_pipeline_from_paths_to_labels(tiny, photos):
    paths = np.array(sorted(map(str, photos.glob("*/*"))))
    labels = [Path(path).parent.name for path in paths]
    pipeline = make_pipeline(ImageEmbedder(tiny), IGREClassifier())
    assert cross_val_score(pipeline, paths, labels, cv=2).min() == 1
    embedder = pickle.loads(pickle.dumps(pipeline[0]))
    values = embedder.transform(paths[:2, None])
    np.testing.assert_array_equal(values, igre.Classifier(tiny).embed(paths[:2]))
    assert len(embedder.get_feature_names_out()) == values.shape[1]
    with pytest.raises(igre.DataError, match=r"gone\.png"):
        embedder.transform([paths[0], "gone.png"])
