"""The seconds that Avalanche's StreamingLDA takes to learn, and its FeCAM to predict.

Run by speed.py, in an environment with avalanche-lib. Usage: avalanche_times.py TRAIN TEST
"""

import json
import sys
import time
import warnings

import numpy as np
import torch
from avalanche.models import FeCAMClassifier
from avalanche.training.supervised import StreamingLDA

# FeCAM inverts every covariance for each batch, and its other work grows as the batch squared.
# This size balances the two.
BATCH = 2500

warnings.simplefilter("ignore")
train, test = map(np.load, sys.argv[1:])
x, test_x = (torch.tensor(data["embeddings"]).float() for data in (train, test))
y = torch.tensor(np.unique(train["labels"], return_inverse=True)[1])


def learning_seconds():
    """The update that its training loop makes for each sample, without the loop's own overhead."""
    slda = StreamingLDA(
        slda_model=torch.nn.Identity(),
        criterion=torch.nn.CrossEntropyLoss(),
        input_size=x.shape[1],
        num_classes=100,
        evaluator=None,
    )
    start = time.perf_counter()
    for embedding, label in zip(x, y, strict=True):
        slda.fit(embedding[None], label[None])
    return time.perf_counter() - start


learning = min(learning_seconds() for _ in range(3))  # the best of three, as for igre

fecam = FeCAMClassifier()
classes = {label: fecam.apply_transforms(x[y == label]) for label in range(100)}
fecam.replace_class_means_dict({label: rows.mean(0) for label, rows in classes.items()})
fecam.replace_class_cov_dict(
    fecam.apply_cov_transforms({label: rows.T.cov() for label, rows in classes.items()})
)
start = time.perf_counter()
for batch in test_x.split(BATCH):
    fecam(batch).argmax(1)
print(json.dumps([learning, time.perf_counter() - start]))
