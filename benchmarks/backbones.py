"""Table 4.11: the backbones, on a small subset of each data set, from images."""

from common import embedded, percent, row, scenario

from igre import BackboneError
from igre.backbones.spec import DEFAULT_BACKBONE

BACKBONES = ["resnet18.tv_in1k", "resnet50.tv_in1k", DEFAULT_BACKBONE, "resnet101.tv_in1k"]
BACKBONES += ["tf_efficientnet_b7.ra_in1k", "vgg16.tv_in1k"]
# Training and test images a class, the base classes, and the tasks.
SUBSETS = {"cifar10": (40, 20, 0, 5), "cifar100": (10, 5, 50, 10)}

row("backbone", *(f"{name} {method}" for name in SUBSETS for method in ("abp-thesis", "factor")))
for backbone in BACKBONES:
    try:
        cells = []
        for name, (train, test, base, tasks) in SUBSETS.items():
            files = embedded(name, "train", backbone, train), embedded(name, "test", backbone, test)
            # The replay count is cut with the data, or replay would swamp each task's few images.
            cells.append(
                scenario(
                    *files, "abp-thesis", base, tasks, replay=20, head_replay=100, min_batches=20
                )
            )
            cells.append(scenario(*files, "factor", base, tasks, calibrate=False))
        row(backbone, *(percent(result, "A") for result in cells))
    except BackboneError as error:
        row(backbone, f"not run: {error}")
