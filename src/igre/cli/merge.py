"""`igre merge`."""

from pathlib import Path
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.system.files import check_output


def merge(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Two or more models.")],
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="The model to write.")
    ],
    force: options.Force = False,
) -> None:
    """Combine models into one that knows all their classes."""
    if len(models) < 2:
        raise typer.BadParameter("give at least two models", param_hint="MODEL...")
    check_output(out, force)
    others = [path for path in models if path.resolve() != out.resolve()]
    with output.progress() as progress:
        if len(others) < len(models):  # the output is an input, which others may be teaching
            with Classifier.editing(out, progress=progress) as merged:
                merged.merge(*others)
        else:
            merged = Classifier.load(models[0], progress=progress)
            merged.merge(*models[1:])
            merged.save(out, overwrite=force)
    output.result(f"Wrote {out}, with {count(len(merged.classes), 'class')}.")
