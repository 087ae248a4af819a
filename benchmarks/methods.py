"""Every method on the same embeddings: half the classes as the base task, and then ten tasks."""

from common import cifar10_files, embedded, main, pair, percent, row, scenario

from igre.evaluation.comparison.methods import METHODS

# On 2048-wide embeddings these take too long to refit or test eleven times. Their final accuracy
# does not depend on how the classes are split, so there they learn all classes in one task.
SLOW = ("joint", "fecam", "ranpac")


def compare(files, base, tasks, methods=METHODS, at_once=()):
    row("method", "final", "average incremental", "A", "B", "forgetting", "learning, s", "MB")
    for method in methods:
        whole = method in at_once
        result = scenario(*files, method, *((0, 1) if whole else (base, tasks)))
        keys = ("average_incremental", "A", "B", "forgetting")
        others = [percent(result, key) if base and not whole else "-" for key in keys]
        summary = result.summary()
        costs = f"{summary['learn_seconds']:.0f}", f"{summary['state_bytes'] / 1e6:.1f}"
        row(method, percent(result, "final"), *others, *costs)


def untuned(files):
    """Data on which neither igre's formulas nor the baselines' settings were chosen."""
    compare(files, 0, 1, ("factor", "joint", "ncm", "slda", "fecam", "ranpac"))


main(
    resnet18=lambda: compare(pair("cifar100-resnet18"), 50, 10),
    resnet50=lambda: compare(pair("cifar100-resnet50"), 50, 10, at_once=SLOW),
    grocery=lambda: compare(pair("grocery-dinov2s"), 41, 10),
    cifar10=lambda: untuned(cifar10_files()),
    cub=lambda: untuned([embedded("cub", s, "resnet50.tv_in1k") for s in ("train", "test")]),
)
