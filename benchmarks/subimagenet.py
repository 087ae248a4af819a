"""The SubImageNet columns of Table 4.4, on mini-ImageNet with a briefly trained backbone.

Usage: subimagenet.py [EPOCHS]. A larger number resumes the training.
"""

import sys

from common import WORK, embedded, images, percent, row, scenario

from igre.backbones.store import copy_out, find
from igre.backbones.torch.training import TrainingSettings, train_backbone
from igre.evaluation.comparison.scenario import base_images

epochs = int(sys.argv[1]) if len(sys.argv) > 1 else 7
run, backbone = WORK / "mini-imagenet-resnet18", WORK / f"resnet18-{epochs}-epochs"
if not backbone.exists():
    base = base_images(images("mini-imagenet", "train"), 50, seed=0)
    trained = train_backbone(base, run, TrainingSettings(size=64, epochs=epochs, restart=1))
    print("Mean loss by epoch:", [round(loss, 2) for loss in trained.losses])
    copy_out(find(str(run)), backbone)

files = [embedded("mini-imagenet", split, backbone.resolve()) for split in ("train", "test")]
row("method", "A_25", "A_10", "A_5")
for method in ("abp-thesis", "abp", "factor"):
    row(method, *(percent(scenario(*files, method, 50, tasks), "A") for tasks in (25, 10, 5)))
