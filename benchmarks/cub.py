"""Table 4.5 and Figure 4.1 on the first 50 CUB classes, and recognition from attributes alone."""

import itertools

import numpy as np
from common import DATA, WORK, arrays, embedded, main, percent, remembered, row, scenario
from matplotlib.figure import Figure

import igre
from igre.evaluation import metrics
from igre.evaluation.comparison.scenario import split_classes

FILES = [embedded("cub", split, "resnet50.tv_in1k") for split in ("train", "test")]
ATTRIBUTES = DATA / "cub-attributes"


def incremental():
    axes = Figure(figsize=(6, 3.4), layout="constrained").subplots()
    row("method", "A_5", "B_5", "A_25", "B_25")
    cases = [*itertools.product(("abp-thesis", "abp"), (ATTRIBUTES, None)), ("factor", None)]
    for method, attributes in cases:
        name = method + (" with attributes" if attributes else "")
        results = [scenario(*FILES, method, 25, tasks, attributes=attributes) for tasks in (5, 25)]
        row(name, *(percent(result, key) for result in results for key in "AB"))
        matrix, steps = results[1].runs[0].matrix, range(1, 26)
        axes.plot(
            steps,
            [100 * metrics.average_accuracy(matrix[: t + 1], True) for t in steps],
            label=name,
        )
    axes.set(xlabel="task t", ylabel="$A_t$ (%)")
    axes.legend()
    axes.figure.savefig(WORK / "cub.png", dpi=100)


def zero_shot_case(preset):
    (x, y), (test_x, test_y) = map(arrays, FILES)
    unseen = split_classes(y, 10, 1, seed=0)[0]
    model = igre.Classifier(generator="abp", settings={"preset": preset, "calibrate": False})
    seen = ~np.isin(y, unseen)
    model.learn(x[seen], y[seen], attributes=ATTRIBUTES, without_images=unseen)
    ranked = [[label for label, _ in one.top] for one in model.predict(test_x, top=50)]
    among_all = np.array([labels[0] for labels in ranked]) == test_y
    among_ten = np.array([next(x for x in labels if x in unseen) for labels in ranked]) == test_y
    rows = np.isin(test_y, unseen)
    return [100 * part.mean() for part in (among_ten[rows], among_all[rows], among_all[~rows])]


def zero_shot():
    row("method", "unseen, among the ten", "unseen, among all 50", "seen, among all 50")
    for method, preset in (("abp-thesis", "thesis"), ("abp", None)):
        row(
            method,
            *(
                f"{score:.1f}"
                for score in remembered(f"zero shot {method}", zero_shot_case, preset)
            ),
        )


main(incremental=incremental, zero_shot=zero_shot)
