"""What a model file reveals: how well its holder can tell taught images from others of a class.

Each attack scores an embedding against its own class, and the best one is reported. A better
attack may exist, so these are lower bounds.
"""

import numpy as np
from common import arrays, given, rank_in_class, row
from sklearn.metrics import roc_auc_score

import igre

CLASSES = 20


def attacks(model, label, embeddings):
    learner = model.learner
    scaled = learner.scaling.apply(embeddings)
    samples = learner.generator.sample(label, 2000, np.random.default_rng(0))
    if learner.recipe.generator == "factor":
        summary = learner.generator.summaries[label]
        offsets, directions = scaled - summary.mean, summary.factors.astype(np.float32)
    else:
        offsets = scaled - samples.mean(axis=0)
        directions = np.linalg.svd(samples - samples.mean(axis=0), full_matrices=False)[2][:32]
    lengths = np.square(offsets).sum(axis=1)
    explained = np.square(offsets @ np.linalg.qr(directions.T)[0]).sum(axis=1)
    whitened = np.linalg.solve(np.cov(samples.T), offsets.T).T
    return {
        "distance to the mean": -lengths,
        "share explained by the factors": explained / lengths,
        "Mahalanobis distance": -(whitened * offsets).sum(axis=1),
        "Mahalanobis over plain distance": -(whitened * offsets).sum(axis=1) / lengths,
    }


x, y = arrays(given("cifar100-resnet18", "train"))
ranks, names = rank_in_class(y), sorted(set(y))[:CLASSES]
row("generator", "images a class", "AUROC", "best attack")
for generator in ("factor", "abp"):
    for count in (10, 30, 250):
        model = igre.Classifier(generator=generator, settings={"calibrate": False})
        members = np.isin(y, names) & (ranks < count)
        model.learn(x[members], y[members])
        found = {}
        for name in names:
            rows = (y == name) & ((ranks < count) | (ranks >= 250))
            for attack, scores in attacks(model, name, x[rows]).items():
                found.setdefault(attack, []).append(roc_auc_score(members[rows], scores))
        best = max(found, key=lambda attack: np.mean(found[attack]))
        row(generator, count, f"{np.mean(found[best]):.2f}", best)
