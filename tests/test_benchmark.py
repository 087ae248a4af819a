"""Metrics, scenarios, the baselines, and the layouts of published data sets."""

import json
import pickle
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.io
from helpers import COLOURS, blobs, photo, write_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from igre import DataError
from igre.data.published import read_published
from igre.evaluation import benchmark, metrics
from igre.evaluation.comparison import runner
from igre.evaluation.comparison.baselines.statistics import Fecam, Ranpac, StreamingLda
from igre.evaluation.comparison.methods import METHODS
from igre.evaluation.comparison.results import Run
from igre.evaluation.comparison.scenario import split_classes
from igre.system.extras import installed

CLASSES = dict.fromkeys("abcdef", 30)


@pytest.fixture
def files(tmp_path):
    return write_blobs(tmp_path / "train.npz", CLASSES), write_blobs(
        tmp_path / "test.npz", CLASSES, 1
    )


def test_table_4_1():
    model_a, model_b = [[1], [0, 1]], [[1], [0.5, 0.5]]
    assert (
        metrics.average_accuracy(model_a, False) == metrics.average_accuracy(model_b, False) == 0.5
    )
    assert (metrics.forgetting(model_a), metrics.forgetting(model_b)) == (1, 0.5)


def test_every_metric_on_a_worked_matrix():
    matrix = [[0.9], [0.95, 0.7], [0.6, 0.5, 0.8]]
    scores = Run(0, [], matrix, [200, 100, 100], 0, 0).scores(has_base=True)
    assert scores["A"] == pytest.approx((0.5 + 0.8) / 2)
    assert scores["B"] == pytest.approx((0.95 + 0.6) / 2)
    assert scores["final"] == pytest.approx((120 + 50 + 80) / 400)
    assert scores["average_incremental"] == pytest.approx((0.9 + 260 / 300 + 250 / 400) / 3)
    assert scores["forgetting"] == pytest.approx((0.35 + 0.2) / 2)


def test_calibration_error_on_a_worked_example():
    confidence, correct = np.array([1, 0.96, 0.5, 0.52]), np.array([True, False, True, True])
    assert metrics.calibration_error(confidence, correct) == pytest.approx((0.48 + 0.49) / 2)


def test_a_seed_fixes_the_order_of_the_classes():
    tasks = split_classes("abcdefg", 2, 2, seed=1)
    assert list(map(len, tasks)) == [2, 3, 2] and sorted(x for task in tasks for x in task) == list(
        "abcdefg"
    )
    assert tasks == split_classes("gfedcba", 2, 2, seed=1) != split_classes("abcdefg", 2, 2, seed=2)


def test_every_method_learns_separable_classes():
    train, test = blobs(CLASSES), blobs(CLASSES, 1)
    summaries = benchmark(
        train, test, base=2, tasks=2, methods=METHODS, settings={"features": 200}
    ).summary()
    for summary in summaries:
        if summary["method"] not in ("finetune", "ewc"):
            assert summary["final"] > 0.95, summary
        assert summary["state_bytes"] > 0 and summary["learn_seconds"] > 0


def test_finetuning_forgets_and_ewc_holds_the_old_weights():
    gradient = pytest.importorskip("igre.evaluation.comparison.baselines.gradient")
    embeddings, names = blobs(dict.fromkeys("abcd", 30), spread=1)
    embeddings, labels, moves = np.abs(embeddings), np.unique(names, return_inverse=True)[1], []
    for kind in (gradient.Finetune, gradient.Ewc):
        method = kind(kind.Settings(learning_rate=0.01), 0)
        method.learn(embeddings[:60], labels[:60])
        before, known = method.head.detach().clone(), method.predict(embeddings[:60])
        method.learn(embeddings[60:], labels[60:])
        moves.append(float((method.head.detach()[:, :2] - before).norm()))
        if kind is gradient.Finetune:
            assert (
                (known == labels[:60]).mean()
                > 0.8
                > 0.2
                > (method.predict(embeddings[:60]) < 2).mean()
            )
    assert moves[1] < moves[0] / 10


def fitted(kind, **settings):
    embeddings, names = blobs(dict.fromkeys("abc", 15), spread=2)
    labels, method = np.unique(names, return_inverse=True)[1], kind(kind.Settings(**settings), 0)
    for rows in (labels < 2, labels == 2):
        method.learn(embeddings[rows], labels[rows])
    probes = blobs(dict.fromkeys("abc", 50), seed=1, spread=2)[0]
    return method, method.scaling.apply(embeddings), labels, method.scaling.apply(probes)


def test_slda_equals_scikit_learns_lda():
    method, embeddings, labels, probes = fitted(StreamingLda, shrinkage=0.2)
    reference = LinearDiscriminantAnalysis("lsqr", 0.2).fit(embeddings, labels)
    assert (method.scores(probes).argmax(1) == reference.predict(probes)).all()


def test_fecam_equals_its_formula():
    method, embeddings, labels, probes = fitted(Fecam, diagonal=2, off_diagonal=1)
    for label in range(3):
        rows, eye = embeddings[labels == label], np.eye(24)
        plain = np.cov(rows.T)
        shrunk = (
            plain + 2 * plain[eye == 1].mean() * eye + max(plain[eye == 0].mean(), 0) * (1 - eye)
        )
        correlation = shrunk / np.sqrt(np.outer(np.diag(shrunk), np.diag(shrunk)))
        offsets = probes - rows.mean(0) / np.linalg.norm(rows.mean(0)) * 24**0.5
        expected = np.einsum("nd,de,ne->n", offsets, np.linalg.inv(correlation), offsets)
        np.testing.assert_allclose(-method.scores(probes)[:, label], expected, rtol=1e-3)


def test_ranpac_equals_ridge_regression():
    method, embeddings, labels, probes = fitted(Ranpac, features=100, ridge=10)
    hidden, unseen = (np.maximum(x @ method.projection, 0) for x in (embeddings, probes))
    reference = Ridge(10, fit_intercept=False).fit(hidden, np.eye(3)[labels])
    np.testing.assert_allclose(method.scores(probes), reference.predict(unseen), atol=1e-3)


def test_herding_tracks_the_mean():
    icarl = pytest.importorskip("igre.evaluation.comparison.baselines.icarl")
    assert icarl.herd(np.array([[0.0], [10], [4], [7]]), 3) == [2, 3, 0]


class AlwaysFirst:
    """A researcher's own method."""

    def __init__(self, seed, label=0):
        self.label = label

    def learn(self, embeddings, labels):
        pass

    def predict(self, embeddings):
        return np.full(len(embeddings), self.label)


def test_the_command_with_a_researchers_method(run, files, tmp_path):
    methods = ["--method", "ncm", "--method", "test_benchmark:AlwaysFirst", "--set", "label=2"]
    command = [
        "benchmark",
        *files,
        "--base",
        2,
        "--tasks",
        2,
        "--seeds",
        2,
        *methods,
        "-o",
        tmp_path / "out",
    ]
    ncm, own = run(*command, "--format", "json").json
    assert (ncm["final"], ncm["final_std"]) == (1, 0)
    assert (own["final"], own["A"], own["B"]) == (pytest.approx(1 / 6), 0.25, 0)
    assert (tmp_path / "out" / "matrix-ncm.csv").read_text().splitlines()[2] == "1,1.0,1.0,"
    if installed("plots"):
        assert (tmp_path / "out" / "accuracy.png").read_bytes().startswith(b"\x89PNG")
    assert len(json.loads((tmp_path / "out" / "results.json").read_text())[0]["runs"]) == 2
    assert "--force" in run(*command, status=1).err
    (tmp_path / "out" / "runs").mkdir()
    (theirs := tmp_path / "out" / "runs" / "best.pt").touch()
    run(*command, "--force")
    assert theirs.exists()


def test_a_run_says_how_it_differs_from_the_thesis(run, files):
    result = run(
        "benchmark", *files, "--base", 0, "--tasks", 1, "--method", "abp-thesis", "--format", "json"
    )
    assert "width=256 (cifar10-5: 2048)" in result.err and "noise" not in result.err
    assert result.json[0]["B"] is None


def test_finished_runs_are_not_repeated(files, tmp_path, monkeypatch):
    first = benchmark(*files, base=2, tasks=2, cache=tmp_path).summary()
    runs = Mock(wraps=runner.run_once)
    monkeypatch.setattr(runner, "run_once", runs)
    assert benchmark(*files, base=2, tasks=2, cache=tmp_path).summary() == first
    assert runs.call_count == 0
    (other,) = benchmark(*files, base=2, tasks=2, cache=tmp_path, settings={"rank": 2}).summary()
    assert runs.call_count == 1 and other["state_bytes"] < first[0]["state_bytes"]


def test_impossible_benchmarks_fail_before_any_training(run, files, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "run_once", None)
    (tmp_path / "a.csv").write_text("a,1\nb,2\n")
    for options, cause in [
        (["--base", 4, "--tasks", 3], "6 classes cannot fill"),
        (["--method", "ncm", "--method", "magic"], "Unknown method"),
        (["--method", "absent:Class"], "Cannot import"),
        (["--set", "colour=red"], "None of these methods"),
        (["--method", "abp", "--attributes", tmp_path / "a.csv"], "no attributes for c, d, e, f"),
    ]:
        assert cause in run("benchmark", *files, "--base", 2, "--tasks", 2, *options, status=1).err


NAMES = list(COLOURS)[:3]
EXAMPLES = [(index, seed) for seed in range(5) for index in range(3)]


def cifar(root, hundred):
    def dump(name, **content):
        (root / name).write_bytes(pickle.dumps(content, protocol=2))

    def batch(name, examples):
        pixels = [
            np.asarray(photo(NAMES[i], seed).resize((32, 32))).transpose(2, 0, 1).ravel()
            for i, seed in examples
        ]
        dump(name, data=np.stack(pixels), **{f"{key}s": [i for i, _ in examples]})

    key = "fine_label" if hundred else "label"
    dump("meta" if hundred else "batches.meta", **{f"{key}_names": NAMES})
    batch("test" if hundred else "test_batch", [(index, 9) for index in range(3)])
    if hundred:
        batch("train", EXAMPLES)
    else:
        for number in range(5):
            batch(f"data_batch_{number + 1}", EXAMPLES[3 * number : 3 * number + 3])


def cub(root):
    examples = [*EXAMPLES, *((index, 9) for index in range(3))]
    tables = {"classes": NAMES, "images": [f"{NAMES[i]}/{seed}.jpg" for i, seed in examples]}
    tables["image_class_labels"] = [index + 1 for index, _ in examples]
    tables["train_test_split"] = [int(seed < 9) for _, seed in examples]
    for name, values in tables.items():
        (root / f"{name}.txt").write_text("".join(f"{n} {v}\n" for n, v in enumerate(values, 1)))
    for index, seed in examples:
        save(photo(NAMES[index], seed), root / "images" / NAMES[index] / f"{seed}.jpg")


def imagenet(root):
    for index, seed in EXAMPLES:
        save(
            photo(NAMES[index], seed), root / "ILSVRC2012_img_train" / NAMES[index] / f"{seed}.JPEG"
        )
    for number, index in enumerate([2, 0, 1], 1):
        save(
            photo(NAMES[index], 9), root / "ILSVRC2012_img_val" / f"ILSVRC2012_val_{number:08}.JPEG"
        )
    (data := root / "ILSVRC2012_devkit_t12" / "data").mkdir(parents=True)
    (data / "ILSVRC2012_validation_ground_truth.txt").write_text("3\n1\n2\n")
    synsets = np.array(list(enumerate(NAMES, 1)), [("ILSVRC2012_ID", object), ("WNID", object)])
    scipy.io.savemat(data / "meta.mat", {"synsets": synsets})


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.mark.parametrize(
    "write",
    [lambda r: cifar(r, False), lambda r: cifar(r, True), cub, imagenet],
    ids=["cifar10", "cifar100", "cub", "imagenet"],
)
def test_published_layouts_in_miniature(run, tiny, tmp_path, write):
    write(tmp_path)
    assert [len(read_published(tmp_path, split).labels) for split in ("train", "test")] == [15, 3]
    command = ["benchmark", tmp_path, tmp_path, "--base", 1, "--tasks", 2, "--backbone", tiny]
    assert run(*command, "--format", "json").json[0]["final"] == 1


def test_a_cifar_pickle_cannot_run_code(tmp_path):
    (tmp_path / "batches.meta").write_bytes(pickle.dumps(print))
    with pytest.raises(DataError, match=r"asks to run builtins\.print"):
        read_published(tmp_path, "train")
