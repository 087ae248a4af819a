"""Tables 4.8 and 4.10 and Figure 4.2: abp-thesis on ResNet-50, with one seed."""

import numpy as np
from common import WORK, arrays, cifar10_files, main, pair, percent, remembered, row, scenario
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from igre.evaluation.comparison.scenario import split_classes
from igre.heads.decider import from_replay
from igre.heads.replay import REPLAY_HEADS, ReplaySettings
from igre.learning.learner import Learner
from igre.learning.parsing import build
from igre.learning.recipe import Recipe
from igre.learning.rows import LocalRows
from igre.types import silent

FILES = pair("cifar100-resnet50")


def last_step(train, test, heads=("linear",), **settings):
    """A_10 for each head. It needs only the last task's head, so one generator serves all."""
    (x, y), (test_x, test_y) = train, test
    tasks = split_classes(y, 50, 10, seed=0)
    learner = Learner(Recipe.of("abp", None, {"preset": "thesis", "calibrate": False} | settings))
    for task in tasks:
        learner.learn(LocalRows.of(x[np.isin(y, task)], y[np.isin(y, task)].tolist()))
    later, scores = ~np.isin(test_y, tasks[0]), {}
    head_settings = build(ReplaySettings, learner.recipe.settings)
    for head in heads:
        rng = np.random.default_rng(0)
        decider = from_replay(
            head, learner.generator, learner.counts, 0, head_settings, rng, silent
        )
        best = decider.head.scores(learner.scaling.apply(test_x[later])).argmax(axis=1)
        scores[head] = 100 * float(np.mean(np.array(decider.labels)[best] == test_y[later]))
    return scores


def heads():
    for head, score in remembered(
        "heads", lambda: last_step(*map(arrays, FILES), REPLAY_HEADS)
    ).items():
        row(head, f"{score:.1f}")


def replay():
    row("samples", "CIFAR-10 A_5", "CIFAR-100 A_10")
    for count in (50, 100, 300, 500, 600):
        ten = scenario(*cifar10_files(), "abp-thesis", 0, 5, replay=count, head_replay=count)
        hundred = remembered(
            f"replay {count}",
            lambda n: last_step(*map(arrays, FILES), replay=n, head_replay=n),
            count,
        )
        row(count, percent(ten, "A"), f"{hundred['linear']:.1f}")


def pca():
    (x, y), (test_x, test_y) = map(arrays, FILES)
    components = PCA(svd_solver="covariance_eigh").fit(x.astype(np.float32))
    x, test_x = (components.transform(part.astype(np.float32)) for part in (x, test_x))

    def score(share):
        kept = round(share / 100 * x.shape[1])
        return last_step((x[:, :kept], y), (test_x[:, :kept], test_y))

    shares = range(10, 101, 10)
    scores = [remembered(f"pca {share}", score, share)["linear"] for share in shares]
    row("components, %", *shares)
    row("A_10", *(f"{value:.1f}" for value in scores))
    axes = Figure(figsize=(5, 3), layout="constrained").subplots()
    axes.plot(shares, scores, "o-")
    axes.set(xlabel="principal components kept (%)", ylabel="$A_{10}$ (%)")
    axes.figure.savefig(WORK / "pca.png", dpi=100)


main(heads=heads, replay=replay, pca=pca)
