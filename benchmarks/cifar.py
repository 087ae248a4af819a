"""Tables 4.2, 4.3, 4.4 and 4.9: CIFAR-10 and CIFAR-100."""

from common import cifar10_files, embedded, main, pair, percent, row, scenario

SEEDS = {"resnet18": 5, "resnet50": 3}
"""For abp-thesis at ten tasks. Every other figure has one seed."""


def cifar10():
    """A subset, with no base task."""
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
    """All of CIFAR-100, embedded by igre itself with ResNet-18."""
    files = [embedded("cifar100", split, "resnet18.tv_in1k") for split in ("train", "test")]
    row("method", "A_10", "B_10", "final")
    for method in ("abp-thesis", "abp", "factor"):
        result = scenario(*files, method, 50, 10, seeds=1 if method == "factor" else 5)
        row(method, *(percent(result, key) for key in ("A", "B", "final")))


main(
    resnet18=lambda: cifar100("resnet18"),
    resnet50=lambda: cifar100("resnet50"),
    cifar10=cifar10,
    from_images=from_images,
)
