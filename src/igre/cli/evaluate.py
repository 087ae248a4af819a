"""`igre evaluate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.names import some
from igre.data.sources import Reading, read_labelled
from igre.heads.confidence import DEFAULT_REJECT
from igre.system.files import check_output


def evaluate(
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
    command = f"igre evaluate {shlex.quote(str(model))} {{}}"
    with output.progress() as progress:
        classifier = Classifier.load(
            model, backbone=backbone, device=device, precision=precision, progress=progress
        )
        parts = read_labelled(data, None, Reading(label, classes, encoding, "test", command))
        evaluation = evaluate_parts(classifier, parts, reject)
    scores = evaluation.to_dict()
    if form == "json":
        output.as_json(scores)
    else:
        counts = scores["class_counts"]
        rows = [[name, counts[name], f"{share:.1%}"] for name, share in scores["per_class"].items()]
        output.table(["class", "images", "accuracy"], rows, numbers=(1, 2))
        output.result(
            f"\nAccuracy {scores['accuracy']:.1%} on {count(scores['count'], 'image')} "
            f"(balanced {scores['balanced_accuracy']:.1%}). Calibration error {scores['ece']:.3f}. "
            f"Called unknown: {scores['unknown_rate']:.1%}."
        )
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
