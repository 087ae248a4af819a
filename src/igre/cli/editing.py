"""`igre undo`, `forget`, `rename` and `merge`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from igre import modelfile
from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.names import some
from igre.errors import IgreError
from igre.files import check_output


def undo(model: options.Model) -> None:
    """Take back the last change, up to ten times."""
    undone, restored = modelfile.undo(model)
    before, after = undone.metadata["classes"], restored.metadata["classes"]
    lessons = [one for one in undone.metadata["lessons"] if one not in restored.metadata["lessons"]]
    output.result(f"Took back the last change. {model} has {count(len(after), 'class')}.")
    for heading, names in {
        "Gone": [name for name in before if name not in after],
        "Back": [name for name in after if name not in before],
        "As before": [
            x for x in after if x in before and any(x in one["classes"] for one in lessons)
        ],
    }.items():
        if names:
            output.result(f"{heading}: {some(names)}")
    kept = modelfile.undone_path(model, undone)
    output.note(f"If that was a mistake, copy {kept} over the model before its next change.")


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
    output.result(f"Joined {old!r} into {new!r}." if joined else f"Renamed {old!r} to {new!r}.")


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
