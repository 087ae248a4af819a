"""`igre export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.heads.confidence import DEFAULT_REJECT
from igre.system.files import check_output


def export(
    model: options.Model,
    out: Annotated[Path, options.destination("FILE.onnx", "The file to write.")],
    precision: Annotated[
        Literal["int8", "float32"],
        typer.Option(help="int8 is small, and answers as `igre predict` does."),
    ] = "int8",
    reject: options.Reject = DEFAULT_REJECT,
    min_confidence: options.MinConfidence = 0.0,
    backbone: options.Backbone = None,
    force: options.Force = False,
) -> None:
    """Write one ONNX file, from pixels to probabilities, that needs only ONNX Runtime."""
    from igre.export import export_onnx, labels_path

    for path in (out, labels_path(out)):
        check_output(path, force, model)
    with output.progress() as progress:
        classifier = Classifier.load(model, backbone=backbone, progress=progress)
        export_onnx(
            classifier, out, precision, reject, overwrite=force, min_confidence=min_confidence
        )
    output.result(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB) and {labels_path(out)}.")
