"""Alternating back-propagation, against autograd and exact posteriors."""

# ruff: noqa: E402

import itertools

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, labels_of, write_blobs

torch = pytest.importorskip("torch", reason="needs the torch extra")

import igre
from igre.generators.abp import AbpGenerator
from igre.generators.abp_settings import PRESETS, AbpSettings
from igre.generators.abp_training import (
    TrainingSet,
    rate_factor,
    recentre,
    reconstruction_loss,
    train,
)
from igre.generators.langevin import Posterior, generate
from igre.learning.recipe import Recipe
from igre.types import silent

SIGMA = 0.4


def network(sizes, batch, seed=0, device="cpu"):
    """Layers, embeddings and latents. The first bias has a row for each, as a class gives it."""
    rng = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=rng, dtype=torch.float64).to(device)

    layers = [(normal(b, a) / a**0.5, normal(b)) for a, b in itertools.pairwise(sizes)]
    layers[0] = (layers[0][0], normal(batch, sizes[1]))
    return layers, normal(batch, sizes[-1]), normal(batch, sizes[0])


def log_joint(layers, latents, embeddings):
    """Eq. 3.8, summed over the batch."""
    values = latents
    for index, (weight, bias) in enumerate(layers):
        values = (torch.maximum(values, 0.2 * values) if index else values) @ weight.T + bias
    return -latents.square().sum() / 2 - (embeddings - values).square().sum() / (2 * SIGMA**2)


@pytest.mark.parametrize("sizes", [(3, 9), (3, 7, 9), (3, 7, 12, 5, 9)])
def test_the_langevin_gradient_equals_autograd(sizes):
    layers, embeddings, latents = network(sizes, 6)
    (expected,) = torch.autograd.grad(
        log_joint(layers, latents.requires_grad_(), embeddings), latents
    )
    found = Posterior(layers, embeddings, SIGMA).gradient(latents.detach())
    torch.testing.assert_close(found, expected)


def test_the_weights_follow_the_gradient_of_the_log_joint():
    layers, embeddings, latents = network((3, 7, 9), 6)
    theta = [tensor.requires_grad_() for layer in layers for tensor in layer]
    expected = torch.autograd.grad(log_joint(layers, latents, embeddings) / 6, theta)
    found = torch.autograd.grad(-reconstruction_loss(layers, latents, embeddings, SIGMA), theta)
    torch.testing.assert_close(found, expected)


def test_training_moves_the_weights_up_the_gradient_at_the_scheduled_rates():
    """Far from its targets, a bias has a steady gradient, so each Adam step is one rate long."""
    settings = AbpSettings(depth=1, min_batches=1, schedule="steps", learning_rate=1e-3)
    shapes = {"weight0": (2, 3), "bias0": 2, "condition": (1, 2)}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    targets = np.tile(np.float32([10, -10]), (8, 1))
    data = TrainingSet(targets, np.zeros(8, int), np.zeros((8, 3), np.float32), None)
    trained = train(weights, data, 10, settings, "cpu", 0, silent)
    moved = 1e-3 * (2 * 1.0 + 4 * 0.6 + 4 * 0.4)
    np.testing.assert_allclose(trained["bias0"], [moved, -moved], rtol=0.01)


def test_chains_reach_the_exact_posterior_of_a_linear_generator():
    [(weight, bias)], embeddings, _ = network((3, 8), 1)
    covariance = torch.linalg.inv(weight.T @ weight / SIGMA**2 + torch.eye(3))
    mean = covariance @ weight.T @ (embeddings - bias)[0] / SIGMA**2
    posterior = Posterior([(weight, bias)], embeddings.expand(8000, -1), SIGMA)
    rng, start = torch.Generator().manual_seed(0), torch.zeros(8000, 3, dtype=torch.float64)
    # Langevin dynamics without a Metropolis step is exact only as the step shrinks.
    latents = posterior.chain(start, 600, posterior.stable_step(start, rng) / 5, rng)
    scale = float(covariance.diag().max())
    torch.testing.assert_close(latents.mean(0), mean, atol=0.05 * scale**0.5, rtol=0)
    torch.testing.assert_close(latents.T.cov(), covariance, atol=0.06 * scale, rtol=0)


def test_the_chosen_step_is_stable_and_twice_it_is_not():
    layers, embeddings, latents = network((3, 8), 40)
    posterior, rng = Posterior(layers, embeddings, SIGMA), torch.Generator().manual_seed(0)
    curvature = torch.linalg.eigvalsh(layers[0][0].T @ layers[0][0] / SIGMA**2).max() + 1
    step = posterior.stable_step(latents, rng)
    assert float(step**2 / 2 * curvature) == pytest.approx(1, rel=0.05)
    assert posterior.chain(latents, 100, step, rng).abs().max() < 10
    assert posterior.chain(latents, 100, 2 * step, rng).abs().max() > 1e6


def test_a_chain_reads_nothing_back_from_its_device():
    layers, embeddings, latents = network((3, 7, 9), 6, device="meta")  # which holds no values
    posterior = Posterior(layers, embeddings, SIGMA)
    assert posterior.chain(latents, 3, posterior.stable_step(latents, None), None).is_meta


@pytest.mark.parametrize(
    "attributes", [None, torch.tensor([[1, 2], [-1, 0.5]], dtype=torch.float64)]
)
def test_recentring_changes_no_output_and_zeroes_each_mean_latent(attributes):
    [(weight, table), last], _, _ = network((3, 7, 9), 2)
    classes, latents = torch.tensor([0, 1, 1, 0, 1]), network((3, 9), 5, seed=1)[2]

    def outputs():
        offsets = table if attributes is None else attributes @ table
        return generate([(weight, offsets[classes]), last], latents)

    before = outputs()
    recentre({"condition": table, "weight0": weight}, latents, classes, attributes)
    torch.testing.assert_close(outputs(), before)
    assert latents[classes == 1].mean(0).abs().max() < 1e-12


def test_chains_persist_across_epochs(monkeypatch):
    starts, ends, chain = [], [], Posterior.chain

    def recording(self, latents, *arguments):
        starts.append(latents.clone())
        ends.append(chain(self, latents, *arguments))
        return ends[-1].clone()

    monkeypatch.setattr(Posterior, "chain", recording)
    generator = AbpGenerator(AbpSettings(latent_size=2, width=4, epochs=2, min_batches=1))
    generator.learn({"a": blobs({"a": 9})[0]}, np.random.default_rng(0), silent)
    recentred = ends[0] - ends[0].mean(0)
    torch.testing.assert_close(starts[1].sort(0).values, recentred.sort(0).values)


def test_samples_have_the_exact_mean_and_the_real_covariance():
    rng = np.random.default_rng(0)
    real = (rng.normal(size=(4000, 6)) @ rng.normal(size=(6, 6)) + 3).astype(np.float32)
    generator = AbpGenerator(AbpSettings(latent_size=2, width=16))
    for half in np.array_split(real[np.argsort(real[:, 0])], 2):
        generator.learn({"a": half}, rng, silent)
    samples = generator.sample("a", 30_000, rng)
    np.testing.assert_allclose(samples.mean(0), real.mean(0), atol=1e-3)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(real.T), atol=0.05 * real.var(0).max())


def test_replay_is_what_keeps_old_classes_in_the_published_algorithm():
    def drift(replay):
        settings = {
            "preset": "thesis",
            "latent_size": 2,
            "width": 32,
            "epochs": 6,
            "calibrate": False,
        }
        model = igre.Classifier(
            generator="abp", settings=settings | {"replay": replay, "batch_size": 32}
        )
        old = blobs({"a": 100, "b": 100})
        model.learn(*old)
        for lesson in range(3):
            model.learn(*blobs({f"c{lesson}": 300, f"d{lesson}": 300}))
        assert not {"means", "scatter"} & set(model.learner.generator.state())
        return np.linalg.norm(model.sample("a", 300).mean(0) - old[0][:100].mean(0))

    assert drift(100) < drift(1) / 2


def test_divergence_is_an_error_that_changes_nothing(run, tmp_path):
    model = tmp_path / "model.igre"
    run("learn", model, write_blobs(tmp_path / "1.npz", {"a": 20, "b": 20}), "--generator", "abp")
    before = model.read_bytes()
    lesson = write_blobs(tmp_path / "2.npz", {"c": 20})
    failure = run("learn", model, lesson, "--set", "step_size=3", "--set", "sigma=0.1", status=1)
    assert "diverged" in failure.err and "step_size=auto" in failure.err
    assert model.read_bytes() == before


def test_presets_hold_the_published_values():
    for name in PRESETS:
        assert not Recipe.of("abp", settings={"preset": name}).settings["noise"]
    found = Recipe.of("abp", settings={"preset": "cifar100-10", "width": "64"}).settings
    keys = ("depth", "epochs", "langevin_steps", "step_size", "sigma", "learning_rate", "width")
    assert [found[key] for key in keys] == [3, 110, 15, 0.3, 0.1, 0.0002, 64]
    rate = PRESETS["imagenet-5"]["learning_rate"]
    rates = [rate * rate_factor("steps", done) for done in (0.1, 0.3, 0.7)]
    assert rates == pytest.approx([0.0005, 0.0003, 0.0002])


def test_heads_are_more_cautious_without_noise_unless_told_otherwise():
    def head(recipe):
        return recipe.settings["head_start"], recipe.settings["svm_c"]

    assert head(Recipe.of("abp")) == ("discriminant", 0.5)
    assert head(Recipe.of("abp", settings={"noise": "off"})) == ("zeros", 0.05)
    chosen = Recipe.of("abp", settings={"preset": "thesis", "svm_c": 2})
    assert head(chosen) == head(chosen.changed(None, None, {"noise": False}, None)) == ("zeros", 2)


@pytest.fixture
def described(tmp_path):
    """Classes whose embeddings depend on their attributes, and the table of those."""
    rng = np.random.default_rng(0)
    table = {f"kind {n}": np.array(v) for n, v in enumerate(itertools.product((1, -1), repeat=3))}
    mixing = rng.normal(size=(3, 24))

    def data(names):
        labels = np.repeat(names, 20)
        return np.array([table[x] @ mixing for x in labels]) + rng.normal(
            0, 0.1, (len(labels), 24)
        ), labels

    path = tmp_path / "attributes.csv"
    rows = [f"{name},{a},{b},{1000 * c}" for name, (a, b, c) in table.items()]
    path.write_text("\n".join(["class,a,b,c", *rows]))
    return data, list(table), path


@pytest.mark.parametrize("exact", [True, False])
def test_a_class_with_attributes_and_no_images_is_predicted(described, exact, tmp_path):
    data, names, path = described
    settings = QUICK_ABP | {"exact_means": exact, "width": 64, "epochs": 2 if exact else 30}
    model = igre.Classifier(generator="abp", settings=settings | {"calibrate": False})
    model.learn(*data(names[1:]), attributes=path)
    model.save(tmp_path / "model.igre")
    model = igre.Classifier.load(tmp_path / "model.igre")
    assert model.learn(attributes=path, without_images=names[:1]).added == {names[0]: 0}
    assert labels_of(model, data(names[:1])[0]).count(names[0]) >= 15
    assert np.isfinite(model.sample(names[0], 3)).all()
    with pytest.raises(igre.DataError, match="other attributes for kind 0"):
        model.learn(attributes={names[0]: [0, 0, 0]}, without_images=names[0])


def test_a_first_lesson_of_attributes_alone_is_refused(described):
    _, names, path = described
    with pytest.raises(igre.DataError, match="first lesson needs images"):
        igre.Classifier(generator="abp").learn(attributes=path, without_images=names[:1])


def test_a_class_without_attributes_is_refused_before_training(described, run, tmp_path):
    _, _, path = described
    lesson, model = write_blobs(tmp_path / "1.npz", {"kind 1": 5, "other": 5}), tmp_path / "m.igre"
    failure = run("learn", model, lesson, "--generator", "abp", "--attributes", path, status=1)
    assert "no attributes for other" in failure.err
    assert "--generator abp" in run("learn", model, lesson, "--attributes", path, status=1).err
    assert not model.exists()
