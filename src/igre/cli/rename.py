"""`igre rename`."""

from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output


def rename(
    model: options.Model,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    join: Annotated[
        bool, typer.Option("--join", help="If NEW exists, make the two one class.")
    ] = False,
) -> None:
    """Rename a class."""
    with output.progress() as progress, Classifier.editing(model, progress=progress) as classifier:
        before = len(classifier.classes)
        classifier.rename(old, new, join)
    joined = len(classifier.classes) < before
    with output.after_change():
        output.result(f"Joined {old!r} into {new!r}." if joined else f"Renamed {old!r} to {new!r}.")
