"""`igre forget`."""

import sys
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.errors import IgreError, some
from igre.storage.model import last_file


def forget(
    model: options.Model,
    names: Annotated[list[str], typer.Argument(metavar="CLASS...", help="The classes to remove.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Remove classes for good, from the model and from its history."""
    if not yes:
        (trial := Classifier.load(model)).forget(names)  # fail before the question, not after it
        _warn_if_adapted(trial)
        output.note(f"Forget {some(names, 20)}? This cannot be undone. [y/N]")
        if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise IgreError("Nothing was forgotten. Answer yes, or add --yes.")
    with output.progress() as progress, Classifier.editing(model, progress=progress) as classifier:
        history = last_file(classifier)
        was_found = history and history.is_complete
        classifier.forget(names)
    with output.after_change():
        output.result(
            f"Forgot {some(names)}. {model} has {count(len(classifier.classes), 'class')}."
        )
        if yes:
            _warn_if_adapted(classifier)
        if not was_found:
            output.note(
                "Warning: the model's history was not found beside it. If the model was moved or "
                "copied, the history at its old place may still hold these classes."
            )
        if (history := last_file(classifier)) and (others := history.strays()):
            output.note(
                f"Warning: the history's folder has more that may hold them: {some(others)}."
            )


def _warn_if_adapted(classifier: Classifier) -> None:
    if classifier.backbone.is_adapted:
        output.note(
            "Warning: the backbone was adapted to the model's first lesson, and keeps what it "
            "learned from that lesson's classes. Only a new model is rid of that."
        )
