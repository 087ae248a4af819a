"""Tables 4.2, 4.3, 4.4 and 4.9: CIFAR-10 and CIFAR-100."""

from common import cifar10_files, embedded, main, pair, percent, row, scenario

SEEDS = {"resnet18": 5, "resnet50": 3}
"""For abp-thesis at ten tasks. Every other figure has one seed."""


def cifar10():
    """With no base task."""
    files = cifar10_files()
    row("method", "A_5", "A_10")
    for method in ("abp-thesis", "abp", "factor"):
        row(method, *(percent(scenario(*files, method, 0, tasks), "A") for tasks in (5, 10)))


def cifar100(backbone):
    row("method", "tasks", "A", "B", "final", "learning, s", "MB")
    for method in ("abp-thesis", "abp", "factor"):
        for tasks in (10, 5, 25):
            seeds = SEEDS[backbone] if (method, tasks) == ("abp-thesis", 10) else 1
            result = scenario(*pair(f"cifar100-{backbone}"), method, 50, tasks, seeds)
            summary = result.summary()
            costs = f"{summary['learn_seconds']:.0f}", f"{summary['state_bytes'] / 1e6:.1f}"
            row(method, tasks, *(percent(result, key) for key in ("A", "B", "final")), *costs)


def from_images():
    """All of CIFAR-100 with the defaults, in ten tasks of ten."""
    files = [embedded("cifar100", split, "base") for split in ("train", "test")]
    result = scenario(*files, "factor", 0, 10)
    row("final", "average incremental")
    row(percent(result, "final"), percent(result, "average_incremental"))


main(
    resnet18=lambda: cifar100("resnet18"),
    resnet50=lambda: cifar100("resnet50"),
    cifar10=cifar10,
    from_images=from_images,
)
