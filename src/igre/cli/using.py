"""`igre predict`, `evaluate`, `info`, `export` and `copy-backbone`."""

import csv
import io
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from igre import modelfile
from igre.backbones import store
from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.dataset import Unreadable
from igre.data.names import some
from igre.data.sources import Reading, read_labelled
from igre.data.tables import as_text
from igre.errors import DataError
from igre.files import check_output
from igre.heads.confidence import DEFAULT_REJECT
from igre.prediction import Prediction


def predict(
    model: options.Model,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Images, folders, CSV lists or .npz embeddings."),
    ],
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Classes to show: by default 1, or 5 in JSON."),
    ] = None,
    form: Annotated[
        Literal["table", "json", "csv"], typer.Option("--format", help="The form of the output.")
    ] = "table",
    reject: options.Reject = DEFAULT_REJECT,
    backbone: options.Backbone = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "cpu",
    precision: options.Precision = "auto",
) -> None:
    """Name the class of each input, or call it unknown."""
    with output.progress() as progress:
        classifier = Classifier.load(
            model, backbone=backbone, device=device, precision=precision, progress=progress
        )
        if not any(path.exists() for path in inputs):
            raise DataError(f"{some(inputs)} does not exist. Check the path.")
        results = classifier.predict(inputs, top or (5 if form == "json" else 1), reject, encoding)
    if form == "json":
        output.as_json([one.to_dict() for one in results])
    elif form == "csv":
        _print_csv(results)
    else:
        _print_table(results)
    output.finish([Unreadable(one.input, one.error) for one in results if one.error])


def _print_table(results: list[Prediction]) -> None:
    rows = []
    for one in results:
        label = one.label if one.known else f"unknown (nearest: {one.label})"
        others = ", ".join(f"{name} {score:.0%}" for name, score in one.top[1:])
        confidence = f"{one.confidence:.0%}" if one.known else "-"
        rows.append([one.input, f"error: {one.error}" if one.error else label, confidence, others])
    header = ["input", "class", "confidence", "next" if any(row[3] for row in rows) else ""]
    output.table(header, rows, numbers=(2,))


def _print_csv(results: list[Prediction]) -> None:
    others = max(max(len(one.top) for one in results) - 1, 0)
    ranks = [f"{column}_{rank + 2}" for rank in range(others) for column in ("label", "score")]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["input", "label", "confidence", "known", *ranks, "error"])
    for one in results:
        pairs = [cell for name, score in one.top for cell in (as_text(name), f"{score:.4f}")]
        cells = (
            [*pairs[:2], str(one.known).lower(), *pairs[2:]] if pairs else [""] * (3 + len(ranks))
        )
        writer.writerow([as_text(one.input), *cells, as_text(one.error or "")])
    output.result(text.getvalue().removesuffix("\n"))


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


def info(model: options.Model, form: options.Format = "table") -> None:
    """Show what a model is, its classes and its lessons."""
    facts = Classifier.load(model).info()
    facts["undo_steps"] = modelfile.undo_steps(model)
    if form == "json":
        output.as_json(facts)
        return
    settings = ", ".join(
        f"{key}={'auto' if v is None else v}" for key, v in facts["settings"].items()
    )
    output.table(
        ["model", str(model)],
        [
            ["format", f"version {facts['format_version']}, {model.stat().st_size / 1e6:.2f} MB"],
            [
                "backbone",
                f"{facts['backbone'] or 'none (embeddings only)'}, width {facts['width']}",
            ],
            ["generator", facts["generator"]],
            ["head", facts["head"]],
            ["settings", settings],
            ["undo", count(facts["undo_steps"], "step")],
        ],
    )
    output.result()
    output.table(["class", "images"], list(facts["classes"].items()), numbers=(1,))
    output.result()
    rows = [
        [number, lesson["time"], sum(lesson["classes"].values()), some(lesson["classes"], 5)]
        for number, lesson in enumerate(facts["lessons"], 1)
    ]
    output.table(["lesson", "time", "images", "classes"], rows, numbers=(0, 2))


def export(
    model: options.Model,
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.onnx", help="The file to write.")
    ],
    precision: Annotated[
        Literal["float32", "int8"], typer.Option(help="int8 makes a small file for devices.")
    ] = "float32",
    reject: options.Reject = DEFAULT_REJECT,
    backbone: options.Backbone = None,
    force: options.Force = False,
) -> None:
    """Write one ONNX file, from pixels to probabilities, that needs only ONNX Runtime."""
    from igre.export import export_onnx

    check_output(out, force, model)
    with output.progress() as progress:
        classifier = Classifier.load(model, backbone=backbone, progress=progress)
        export_onnx(classifier, out, precision, reject, overwrite=force)
    output.result(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")


def copy_backbone(
    model: options.Model,
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="The folder to write.")
    ],
    force: options.Force = False,
) -> None:
    """Copy a model's backbone to a folder, for a machine with no network."""
    check_output(out, force, model)
    store.copy_out(Classifier.load(model).backbone.cached(), out)
    output.result(
        f"Wrote {out}. On the other machine, give it once as --backbone {shlex.quote(str(out))}."
    )
