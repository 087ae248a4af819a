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
