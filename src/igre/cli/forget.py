"""`igre forget`."""

import sys
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.names import some
from igre.errors import IgreError


def forget(
    model: options.Model,
    names: Annotated[list[str], typer.Argument(metavar="CLASS...", help="The classes to remove.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Remove classes for good. This also erases the undo history, which holds them."""
    if not yes:
        Classifier.load(model).forget(names)  # fail before the question, not after it
        output.note(
            f"Forget {some(names, 20)} and erase the undo history? This cannot be undone. [y/N]"
        )
        if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise IgreError("Nothing was forgotten. Answer yes, or add --yes.")
    with output.progress() as progress, Classifier.editing(model, progress=progress) as classifier:
        classifier.forget(names)
    output.result(f"Forgot {some(names)}. {model} has {count(len(classifier.classes), 'class')}.")
