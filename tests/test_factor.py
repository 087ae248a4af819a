"""The `factor` generator and the `bayes` head, against independent references."""

import numpy as np
import pytest
from helpers import blobs, labels_of
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import igre
from igre.generators import scatter
from igre.generators.factor import FactorGenerator, FactorSettings
from igre.generators.noise import SharedNoise
from igre.generators.summary import Summary
from igre.heads import bayes
from igre.heads.bayes import BayesHead
from igre.heads.decider import from_likelihood
from igre.heads.whitening import Whitener
from igre.learning.scaling import Scaling


def anisotropic(count, width, seed=0):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(width, width)) * 0.8 ** np.arange(width)[:, None]
    return (rng.normal(size=(count, width)) @ mixing + rng.normal(size=width)).astype(np.float32)


def covariance_of(summary):
    factors = summary.factors.astype(float)
    return factors.T @ factors + np.diag(summary.leftover)


@pytest.mark.parametrize("count", [9, 60, 700])
def test_a_summary_holds_the_top_principal_components(count):
    embeddings = anisotropic(count, 100)
    summary = Summary.of(embeddings, rank=8)
    _, values, directions = np.linalg.svd((embeddings - embeddings.mean(0)) / count**0.5)
    rank = min(8, count // 2)
    expected = values[:rank, None] * directions[:rank]
    factors = summary.factors.astype(float)
    assert factors.shape == expected.shape
    np.testing.assert_allclose(factors.T @ factors, expected.T @ expected, atol=0.03)
    np.testing.assert_allclose(np.diag(covariance_of(summary)), embeddings.var(0), rtol=0.01)


def test_joined_summaries_equal_the_summary_of_all():
    embeddings = anisotropic(300, 6)
    embeddings[:100] += 1
    joined = Summary.of(embeddings[:100], 6).joined(Summary.of(embeddings[100:], 6), 6)
    assert joined.count == 300
    np.testing.assert_allclose(joined.mean, embeddings.mean(0), atol=1e-5)
    np.testing.assert_allclose(covariance_of(joined), np.cov(embeddings.T, bias=True), atol=0.01)


@pytest.fixture
def generator():
    generator = FactorGenerator(FactorSettings(rank=5))
    lesson = {f"c{n}": anisotropic(n, 70, seed=n) for n in (1, 2, 7, 40, 400)}
    generator.learn(lesson, None, None)
    return generator


def shared_noise(generator):
    return SharedNoise(list(generator.summaries.values()))


def class_covariance(generator, summary):
    factors = summary.factors.astype(float)
    return (
        shared_noise(generator).covariance() + min(summary.count / 280, 0.25) * factors.T @ factors
    )


def test_the_shared_noise_is_the_shrunk_mean_of_the_class_covariances(generator):
    summaries = generator.summaries.values()
    pooled = sum(one.count * covariance_of(one) for one in summaries) / 450
    share = 70 / (70 + 450 - 5)
    expected = (1 - share) * pooled + (share * np.diag(pooled).mean() + 1e-4) * np.eye(70)
    np.testing.assert_allclose(shared_noise(generator).covariance(), expected, atol=1e-5)


@pytest.mark.parametrize("stretch", [0, 0.3])
@pytest.mark.parametrize("rank", [5, 30], ids=["few factors", "many"])
def test_bayes_agrees_with_scipys_gaussian_density(rank, stretch):
    generator = FactorGenerator(FactorSettings(rank))
    generator.learn({f"c{n}": anisotropic(n, 70, seed=n) for n in (1, 2, 7, 40, 400)}, None, None)
    summaries, noise = list(generator.summaries.values()), shared_noise(generator)
    head, points = BayesHead(summaries, Whitener(noise), stretch), anisotropic(20, 70, seed=7)
    scores, margins = head.assess(points)
    for column, summary in enumerate(summaries):
        line = stretch * (summary.mean - np.mean([one.mean for one in summaries], axis=0))
        covariance = class_covariance(generator, summary) + np.outer(line, line)
        gaussian = multivariate_normal(summary.mean, covariance)
        distances = 2 * (gaussian.logpdf(summary.mean) - gaussian.logpdf(points))
        log_det = np.linalg.slogdet(gaussian.cov)[1] - np.linalg.slogdet(noise.covariance())[1]
        score = -(70 * np.log(distances / (1 + 0.75 / summary.count)) + log_det) / 2
        np.testing.assert_allclose(scores[:, column], score, rtol=1e-4)
    plain = (
        cdist(
            points,
            [one.mean for one in summaries],
            "mahalanobis",
            VI=np.linalg.inv(noise.covariance()),
        )
        ** 2
    )
    others = (plain.sum(axis=1) - plain[range(20), scores.argmax(axis=1)]) / 4
    lead = others * np.exp(scores.max(axis=1) / 35) - 1
    np.testing.assert_allclose(margins, np.log(lead.clip(0.02)), atol=1e-2)
    chosen = np.array([1, 3])
    np.testing.assert_allclose(head.assess(points, chosen)[0], scores[:, chosen], 1e-4)


@pytest.mark.parametrize("directions", [1, 300], ids=["ill-conditioned", "ordinary"])
def test_whitening_leaves_the_identity(directions):
    rng, zeros = np.random.default_rng(0), np.zeros(300, np.float32)
    factors = rng.normal(size=(40, 5, directions)) @ rng.normal(size=(directions, 300))
    noise = SharedNoise([Summary(1000, zeros, one, zeros) for one in np.float16(factors)])
    matrix = Whitener(noise)(np.eye(300))
    np.testing.assert_allclose(matrix.T @ noise.covariance() @ matrix, np.eye(300), atol=2e-3)


def test_the_shortlist_changes_no_label_and_no_answer_depends_on_its_batch(monkeypatch):
    counts, model = {f"class {n}": 12 for n in range(200)}, igre.Classifier()
    model.learn(*blobs(counts, spread=1.5))
    test = blobs(dict.fromkeys(counts, 1), seed=1, spread=1.5)[0]
    alone, scores = model.learner.scores(test[:1]), model.learner.scores(test)
    np.testing.assert_allclose(alone[0], scores[0], rtol=1e-5)
    monkeypatch.setattr(bayes, "SHORTLIST", 200)
    full = model.learner.scores(test)
    assert (full != scores).any() and (full.argmax(axis=1) == scores.argmax(axis=1)).all()


def test_early_layers_count_for_little_until_classes_show_their_spread():
    def early_to_late(count, spread):
        lesson = {name: blobs({name: count}, spread=spread)[0] for name in "abcdefgh"}
        noise = SharedNoise([Summary.of(rows, 8) for rows in lesson.values()], early=12)
        return noise.diagonal[12:].mean() / noise.diagonal[:12].mean()

    assert early_to_late(1, 0.5) == pytest.approx(0.25**-2)
    assert early_to_late(5, 0.01) > 4
    assert early_to_late(7, 0.5) == pytest.approx(1, abs=0.15)


def test_each_early_layer_is_shrunk_to_its_own_variance():
    variances, none = np.repeat([1, 0.25, 4], 8), np.zeros((0, 24), np.float16)
    means = np.random.default_rng(0).normal(size=(8, 24))
    noise = SharedNoise([Summary(9, mean, none, variances) for mean in means], early=16)
    np.testing.assert_allclose(noise.diagonal, variances, rtol=0.01)


@pytest.mark.parametrize(("smallest", "stretch"), [(1, 0), (4, 0.015), (9, 0.03)])
def test_the_stretch_fades_with_the_smallest_class(smallest, stretch):
    counts = {"a": 40, "b": 40, "c": smallest}
    summaries = {x: Summary.of(blobs({x: count})[0].astype("f"), 8) for x, count in counts.items()}
    each, points = list(summaries.values()), blobs({"a": 3, "c": 3}, seed=1)[0]
    whiten = Whitener(SharedNoise(each, early=12))
    scores = from_likelihood(summaries, counts, 12, whiten).assess(points).scores
    np.testing.assert_allclose(scores, BayesHead(each, whiten, stretch).assess(points)[0], 1e-5)
    assert not np.allclose(scores, BayesHead(each, whiten, stretch + 0.01).assess(points)[0], 1e-5)


def test_samples_follow_the_class_density(generator):
    summary = generator.summaries["c400"]
    samples = generator.sample("c400", 40_000, np.random.default_rng(0))
    np.testing.assert_allclose(samples.mean(0), summary.mean, atol=0.06)
    np.testing.assert_allclose(np.cov(samples.T), class_covariance(generator, summary), atol=0.3)


def test_the_order_of_lessons_changes_no_label():
    counts = {f"class {n}": 5 + n % 20 for n in range(150)}
    test = blobs(dict.fromkeys(counts, 4), seed=1, spread=1.5)[0]
    at_once, in_turn = igre.Classifier(), igre.Classifier()
    at_once.learn(*blobs(counts, spread=1.5))
    for names in np.array_split(np.random.default_rng(0).permutation(list(counts)), 4):
        in_turn.learn(*blobs({name: counts[name] for name in names}, spread=1.5))
    assert labels_of(at_once, test) == labels_of(in_turn, test)


def test_scaling_takes_the_root_only_of_embeddings_that_are_never_negative():
    embeddings, labels = blobs({"a": 5})
    for values, root in ((embeddings, False), (np.abs(embeddings), True)):
        model = igre.Classifier()
        model.learn(values, labels)
        assert model.learner.scaling == Scaling(24, root)
    scaled = Scaling(2, True).apply(np.array([[9e200, -16e200], [0, 0]]))
    np.testing.assert_allclose(scaled, [[0.6 * 2**0.5, -0.8 * 2**0.5], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("least", "root"), [(0.0, True), (-0.0, True), (-1e-7, False)])
def test_the_root_is_for_embeddings_with_no_negative_number(dtype, least, root):
    model = igre.Classifier()
    model.learn(np.array([[1, least, 60000], [2, 3, 4]], dtype), ["a", "b"])
    assert model.learner.scaling.root is root


def test_the_root_keeps_signs_and_leaves_its_input_alone():
    given = np.array([[-9, 16, 0, 0]], np.float32)
    np.testing.assert_allclose(Scaling(4, True).apply(given), [[-1.2, 1.6, 0, 0]], rtol=1e-6)
    assert given.tolist() == [[-9, 16, 0, 0]]


def test_classes_learned_on_threads_equal_those_learned_alone():
    classes = {name: anisotropic(300, 96, seed) for seed, name in enumerate("abcdef")}
    together, alone = igre.Classifier(), igre.Classifier()
    together.learn(np.concatenate(list(classes.values())), np.repeat(list(classes), 300))
    for name, rows in classes.items():
        alone.learn(rows, [name] * 300)
    np.testing.assert_equal(together.learner.generator.state(), alone.learner.generator.state())


def test_a_model_of_unsigned_embeddings_takes_more_of_them_for_embeddings():
    rows, labels = blobs({"a": 6, "b": 6})
    model, rows = igre.Classifier(), np.uint8(40 * np.abs(rows))
    model.learn(rows[::2], labels[::2])
    assert labels_of(model, rows) == labels
    assert model.learn(rows[1:6:2], label="a").extended == {"a": 3}


@pytest.mark.parametrize(
    ("count", "width", "rank"), [(200, 1024, 64), (400, 512, 64), (400, 1024, 100)]
)
def test_only_a_large_class_of_wide_embeddings_keeps_over_64_factors(count, width, rank):
    rows = np.random.default_rng(0).standard_normal((count, width), np.float32)
    assert len(Summary.of(rows, None).factors) == rank


def test_a_large_model_amends_its_stored_scatter_and_answers_the_same(tmp_path, monkeypatch):
    rows, labels = blobs(dict.fromkeys("abcdef", 48), spread=2)
    more = [blobs({"f": 1}, seed=seed, spread=2) for seed in range(1, 40)]
    (small := igre.Classifier()).learn(rows, labels)
    for lesson in more:
        small.learn(*lesson)
    expected = small.learner.scores(rows)
    monkeypatch.setattr(scatter, "_COSTLY", 0)
    (model := igre.Classifier()).learn(rows, labels)
    model.save(path := tmp_path / "model.igre")
    summed, weighted = [], scatter.weighted_factors
    monkeypatch.setattr(scatter, "weighted_factors", lambda x: summed.append(len(x)) or weighted(x))
    assert igre.Classifier.load(path).predict(rows) == model.predict(rows)
    for lesson in more:
        with igre.Classifier.editing(path) as edited:
            edited.learn(*lesson)
    np.testing.assert_allclose(igre.Classifier.load(path).learner.scores(rows), expected, 1e-4)
    assert summed == [2] * len(more), "only the corrected class is summed, as it was and as it is"
    with igre.Classifier.editing(path) as edited:
        edited.forget("f")
    (twin := igre.Classifier()).learn(rows[:240], labels[:240])
    np.testing.assert_array_equal(
        igre.Classifier.load(path).learner.scores(rows), twin.learner.scores(rows)
    )
