"""`igre merge`."""

from pathlib import Path
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.editing.log import Log
from igre.editing.merging import MergeReport
from igre.errors import IgreError, some
from igre.storage import commit, format
from igre.storage.locking import locked
from igre.system.files import check_output, in_history, is_model
from igre.system.shell import quoted


def merge(
    models: Annotated[list[Path], options.paths("MODEL...", "Two or more models.")],
    out: Annotated[Path, options.destination("MODEL", "The model to write.")],
    force: options.Force = False,
) -> None:
    """Combine models into one that knows all their classes."""
    if len(models) < 2:
        raise typer.BadParameter("give at least two models", param_hint="MODEL...")
    if not is_model(out) or in_history(out):
        check_output(out, force)
    elif not force:
        raise IgreError(f"{out} already exists. Choose another name, or add --force.")
    others = [path for path in models if path.resolve() != out.resolve()]
    with output.progress() as progress:
        if len(others) < len(models):  # the output is an input, which others may be teaching
            with Classifier.editing(out, progress=progress) as merged:
                report = merged.merge(*others)
        else:
            merged = Classifier.load(models[0], progress=progress)
            report = merged.merge(*models[1:])
            with locked(out, progress):
                _check_nothing_lost(out, merged.log)
                commit.save(merged, out, overwrite=force)
    with output.after_change():
        _show(report)
        gone = sorted(report.removed.keys() - merged.classes.keys())
        if gone and len(others) < len(models):
            erase = quoted("igre", "forget", out, *gone)
            output.note(f"The history still holds what was removed. To erase it, run: {erase}")
        output.result(f"Wrote {out}, with {count(len(merged.classes), 'class')}.")


def _check_nothing_lost(out: Path, log: Log) -> None:
    """An earlier merge of the same models may be replaced, and no other model."""
    if is_model(out):
        parts = format.log_of(format.read(out)).parts
        if lost := {
            x.label for key, x in parts.items() if key not in log.parts and not log.is_gone(key)
        }:
            raise IgreError(
                f"{out} is a model with lessons that these lack ({some(sorted(lost))}). "
                "Give it as one of the models too, or choose another name."
            )


def _show(report: MergeReport) -> None:
    for heading, classes in {
        "Added": report.added,
        "Combined, with this many more images": report.combined,
        "Removed, as another model took back or forgot lessons of theirs": report.removed,
        "Left out, as they hold lessons that were taken back or forgotten": report.left_out,
    }.items():
        if classes:
            output.result(f"{heading}: {output.counted(classes, 20)}.")
    if not (report.added or report.combined or report.removed):
        output.result("The other models had nothing to add.")
    for name, other in report.look_alikes.items():
        output.note(f"Warning: {name!r} looks like {other!r}. `igre rename --join` makes them one.")
