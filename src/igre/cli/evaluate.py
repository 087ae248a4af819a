"""`igre evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from igre.cli import options, output
from igre.cli.output import count
from igre.data.sources import Reading, read_labelled
from igre.errors import some
from igre.heads.confidence import DEFAULT_REJECT
from igre.system.files import check_output


def evaluate(
    context: typer.Context,
    model: options.Model,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Class folders, a CSV list or an .npz.")
    ],
    form: options.Format = "table",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report page.")
    ] = None,
    label: options.Label = None,
    classes: options.Classes = None,
    images: options.ImagesFolder = None,
    reject: options.Reject = DEFAULT_REJECT,
    backbone: options.Backbone = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    force: options.Force = False,
) -> None:
    """Measure a model on labelled data. Classes are matched by name."""
    from igre.evaluation.scoring import evaluate_parts

    if report:
        check_output(report, force, model, data)
    how = Reading(label, classes, encoding, "test", options.restated(context), images)
    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        evaluation = evaluate_parts(classifier, read_labelled(data, None, how), reject)
    scores = evaluation.to_dict()
    if form == "json":
        output.as_json(scores)
    else:
        _print_classes(scores)
        _print_thresholds(scores)
        _print_summary(scores)
    if untaught := scores["unknown_classes"]:
        output.note(
            f"The model does not know {count(len(untaught), 'class')} of the data: "
            f"{some(untaught, 20)}. "
            f"Their {count(sum(untaught.values()), 'image')} are left out of the accuracy, and "
            f"{scores['unknown_classes_rejected']:.0%} of those were called unknown."
        )
    if report:
        from igre.evaluation.report import write_report

        write_report(report, evaluation, title=model.name)
        output.note(f"Wrote {report}.")
    output.finish(evaluation.data.unreadable, evaluation.data.notes)


def _print_classes(scores: dict[str, Any]) -> None:
    rows = [
        [name, images, *(_part(x, images) for x in scores["class_outcomes"][name].values())]
        for name, images in scores["class_counts"].items()
    ]
    header = ["class", "images", "right and known", "right but unknown", "wrong"]
    output.table(header, rows, numbers=range(1, 5))


def _print_thresholds(scores: dict[str, Any]) -> None:
    images, untaught = scores["count"], sum(scores["unknown_classes"].values())
    header = ["min confidence", "answered", "of those, wrong", "left to a person"]
    rows = [
        [
            f"{one['min_confidence']:g}",
            _part(one["answered"], images),
            _part(one["wrong"], one["answered"]),
            _part(images - one["answered"], images),
            *([_part(one["untaught_answered"], untaught)] if untaught else []),
        ]
        for one in scores["thresholds"]
    ]
    output.result()
    output.table(header + ["not taught, yet answered"] * bool(untaught), rows, numbers=range(1, 5))


def _print_summary(scores: dict[str, Any]) -> None:
    right, unknown, wrong = (f"{x / scores['count']:.1%}" for x in scores["outcomes"].values())
    output.result(
        f"\nRight and known {right}, right but called unknown {unknown}, wrong {wrong}.\n"
        f"Accuracy {scores['accuracy']:.1%} on {count(scores['count'], 'image')} "
        f"(balanced {scores['balanced_accuracy']:.1%}), which counts both kinds of right.\n"
        f"Calibration error {scores['ece']:.3f}. Called unknown: {scores['unknown_rate']:.1%}."
    )


def _part(part: int, whole: int) -> str:
    return f"{part:,} {part / max(whole, 1):7.1%}"
