"""A benchmark's results, and the files that they are written to."""

import csv
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from igre.data.dataset import Unreadable
from igre.errors import IgreError
from igre.evaluation import metrics
from igre.system.extras import installed


@dataclass(frozen=True)
class Run:
    """One method through one order of classes."""

    seed: int
    classes: list[list[str]]
    matrix: list[list[float]]
    """`[t][j]` is the accuracy on task j after learning task t."""
    sizes: list[int]
    """The test images of each task."""
    learn_seconds: float
    state_bytes: int

    def scores(self, has_base: bool) -> dict[str, float | None]:
        """Every metric of the run."""
        seen = metrics.seen_accuracies(self.matrix, self.sizes)
        return {
            "final": seen[-1],
            "average_incremental": fmean(seen),
            "A": metrics.average_accuracy(self.matrix, has_base),
            "B": metrics.base_retention(self.matrix) if has_base else None,
            "forgetting": metrics.forgetting(self.matrix),
            "learn_seconds": self.learn_seconds,
            "state_bytes": self.state_bytes,
        }


@dataclass(frozen=True)
class MethodResult:
    """All the runs of one method."""

    method: str
    settings: dict[str, Any]
    differences: list[str]
    """For the `abp` methods, where the settings depart from the published ones."""
    has_base: bool
    runs: list[Run]

    def summary(self) -> dict[str, Any]:
        """Each metric's mean over the seeds and its sample standard deviation, as JSON."""
        scores = [run.scores(self.has_base) for run in self.runs]
        summary: dict[str, Any] = {"method": self.method}
        for key in scores[0]:
            values = [value for one in scores if (value := one[key]) is not None]
            summary[key] = fmean(values) if values else None
            summary[f"{key}_std"] = stdev(values) if len(values) > 1 else 0.0 if values else None
        seeds = [run.seed for run in self.runs]
        return summary | {
            "seeds": seeds,
            "settings": self.settings,
            "differences": self.differences,
        }


@dataclass
class Results:
    """What `benchmark` returns."""

    methods: list[MethodResult]
    unreadable: list[Unreadable]
    notes: list[str]

    def summary(self) -> list[dict[str, Any]]:
        """The JSON that `igre benchmark` prints."""
        return [one.summary() for one in self.methods]


def check_folder(folder: Path, force: bool) -> None:
    """Accept a new folder or that of an interrupted benchmark. With `force`, any folder."""
    if folder.exists() and not folder.is_dir():
        raise IgreError(f"{folder} is a file. Choose a folder for the results.")
    written = ("results.json", "accuracy.png", "matrix-*.csv")
    if not force and any(any(folder.glob(name)) for name in written):
        raise IgreError(f"{folder} already holds results. Choose another folder, or add --force.")


def write_results(folder: Path, results: Results) -> list[str]:
    """Write results.json, each method's mean accuracy matrix and a plot. Returns any notes."""
    folder.mkdir(parents=True, exist_ok=True)
    whole = [one.summary() | {"runs": list(map(asdict, one.runs))} for one in results.methods]
    (folder / "results.json").write_text(json.dumps(whole, indent=1))
    for one in results.methods:
        numbers = _task_numbers(one)
        with (folder / f"matrix-{re.sub(r'[^a-zA-Z0-9-]', '_', one.method)}.csv").open(
            "w", newline=""
        ) as file:
            writer = csv.writer(file)
            writer.writerow(["after task", *(f"task {number}" for number in numbers)])
            for step, number in enumerate(numbers):
                means = np.mean([run.matrix[step] for run in one.runs], axis=0)
                writer.writerow([number, *means.round(4), *[""] * (len(numbers) - len(means))])
    if not installed("plots"):
        return ["There is no plot, since it needs the 'plots' extra: pip install '.[plots]'"]
    _plot(folder / "accuracy.png", results)
    return []


def _task_numbers(result: MethodResult) -> range:
    first = 0 if result.has_base else 1
    return range(first, first + len(result.runs[0].matrix))


def _plot(path: Path, results: Results) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, one in enumerate(results.methods):
        curves = 100 * np.array(
            [metrics.seen_accuracies(run.matrix, run.sizes) for run in one.runs]
        )
        style = "o-" if index < 10 else "s--"  # Matplotlib's colours repeat after ten
        numbers, low, high = _task_numbers(one), curves.min(axis=0), curves.max(axis=0)
        (line,) = axes.plot(numbers, curves.mean(axis=0), style, ms=3, label=one.method)
        axes.fill_between(numbers, low, high, color=line.get_color(), alpha=0.15)
    axes.set(xlabel="task", ylabel="accuracy on the classes so far (%)")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=120)
