"""Figures 3.1 and 3.2: LeNet-5 on MNIST, and the clusters that merge when a second task arrives."""

import numpy as np
import torch
from common import WORK, images, per_class
from matplotlib.figure import Figure
from PIL import Image
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestCentroid
from torch import nn

STEPS, BATCH = 1500, 64


def load(split, most):
    data = per_class(images("mnist", split), slice(most))
    pixels = np.stack([np.asarray(Image.open(path).convert("L")) for path in data.sources])
    return torch.tensor(pixels)[:, None] / 255, torch.tensor(list(map(int, data.labels)))


def lenet(width):
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, width)),
    )


def triplet_loss(embeddings, labels):
    """Eq. 3.1 with a margin of 1, over every triplet in the batch."""
    distances, same = torch.cdist(embeddings, embeddings), labels[:, None] == labels
    losses = (distances[:, :, None] - distances[:, None, :] + 1).relu()
    return losses[same[:, :, None] & ~same[:, None, :]].mean()


def fit(network, loss, rows):
    optimiser = torch.optim.Adam(network.parameters(), 0.002)
    pixels, labels = train[0][rows], train[1][rows]
    for _ in range(STEPS):
        batch = torch.randint(len(labels), (BATCH,))
        optimiser.zero_grad()
        loss(network(pixels[batch]), labels[batch]).backward()
        optimiser.step()


def draw(axes, title, points, labels):
    separated = NearestCentroid().fit(points, labels).score(points, labels)
    print(f"{title}: {separated:.1%} of test points are nearest to their own cluster's centre")
    dots = axes.scatter(*points.T, c=labels, cmap="tab10", vmin=-0.5, vmax=9.5, s=3)
    axes.legend(*dots.legend_elements(), ncols=2, fontsize=6, markerscale=0.6)
    axes.set(title=title, xticks=[], yticks=[])


def embed(network, rows):
    return network(test[0][rows]).detach().numpy(), test[1][rows].numpy()


torch.manual_seed(0)
train, test, every = load("train", 2000), load("test", 150), slice(None)
figure = Figure(figsize=(8, 7), layout="constrained")
panels = figure.subplots(2, 2).ravel()

fit(nn.Sequential(body := lenet(128), nn.ReLU(), nn.Linear(128, 10)), nn.CrossEntropyLoss(), every)
features, digits = embed(body, every)
draw(panels[0], "3.1a: cross-entropy, t-SNE", TSNE(random_state=0).fit_transform(features), digits)
fit(network := lenet(2), triplet_loss, every)
draw(panels[1], "3.1b: triplet loss", *embed(network, every))
fit(network := lenet(2), triplet_loss, train[1] < 5)
draw(panels[2], "3.2a: digits 0-4 after task 1", *embed(network, test[1] < 5))
fit(network, triplet_loss, train[1] >= 5)
draw(panels[3], "3.2b: digits 0-4 after task 2", *embed(network, test[1] < 5))
figure.savefig(WORK / "clusters.png", dpi=90)
