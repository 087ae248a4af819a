"""`igre learn`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from igre import lesson
from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.lesson_report import show_lesson
from igre.cli.output import count
from igre.data.attributes import read_attributes
from igre.data.dataset import Unreadable
from igre.data.layout import MODEL_INSIDE
from igre.data.sources import Reading, read_labelled
from igre.embedding import Parts, Prepare
from igre.errors import ModelFileError, some
from igre.storage import commit
from igre.system.extras import require_ray


def learn(
    context: typer.Context,
    model: options.Model,
    data: Annotated[
        list[Path] | None,
        options.paths(
            "DATA...",
            "Folders of class folders, zips, lists or .npz embeddings. With --label, images.",
        ),
    ] = None,
    label: options.Label = None,
    classes: options.Classes = None,
    images: options.ImagesFolder = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Relearn these classes from scratch.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the lesson, and change nothing.")
    ] = False,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Also tune the backbone to this first lesson. Slow.")
    ] = False,
    backbone: options.Backbone = None,
    generator: options.Generator = None,
    head: options.Head = None,
    attributes: options.Attributes = None,
    without_images: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="Teach a class from its attributes alone. Repeatable."),
    ] = None,
    settings: options.Settings = None,
    seed: options.Seed = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    ray: options.Ray = None,
) -> None:
    """Teach a lesson: new classes, or more images of known ones. Creates MODEL if it is absent."""
    if not data and not without_images:
        raise typer.BadParameter("give a model and then the data to learn", param_hint="DATA")
    if not model.parent.is_dir():
        raise ModelFileError(f"The folder {model.parent} does not exist. Create it first.")
    with output.progress() as progress:
        chosen: dict[str, Any] = {
            "backbone": backbone,
            "generator": generator,
            "head": head,
            "settings": options.settings_of(settings),
            "seed": seed,
            "device": device,
            "precision": precision,
            "progress": progress,
        }
        is_new = not model.exists()
        classifier = Classifier(**chosen) if is_new else Classifier.load(model, **chosen)
        table = read_attributes(attributes, encoding) if attributes else None
        how = Reading(label, classes, encoding, command=options.restated(context), images=images)
        parts = read_labelled(data or [], None, how)
        _note_model_inside(model, data or [], parts)
        asked = lesson.Lesson(
            parts, replace, table, without_images or (), skip_unreadable=True, adapt=adapt
        )
        if dry_run:
            report = lesson.plan(classifier, asked)
        else:

            def reopened() -> Classifier:
                if commit.is_current(classifier, model):
                    return classifier
                return Classifier.load(model, **chosen)

            editing = commit.editing(model, reopened, progress)
            taught, report = lesson.teach(classifier, asked, editing, _on_ray(ray))
    if dry_run:
        show_lesson(report, model, dry_run)
        output.result(f"This was a dry run: {model} was not {'created' if is_new else 'changed'}.")
        output.finish(report.unreadable, report.notes, done=False)
        return
    with output.after_change():
        show_lesson(report, model, dry_run)
        known = taught.learner.counts
        size = f"{count(len(known), 'class')} from {count(sum(known.values()), 'image')}"
        output.result(
            f"Created the new model {model}, with {size}." if is_new else f"{model} has {size}."
        )
        if table and (untaught := [name for name in table.rows if name not in known]):
            output.note(
                f"Not taught, for want of images: {some(untaught, 3)}. "
                "To teach a class from its attributes alone, add --without-images CLASS."
            )
        output.finish(report.unreadable, report.notes)


def _on_ray(address: str | None) -> Prepare | None:
    if address is None:
        return None
    require_ray()
    from igre import distributed

    return partial(distributed.prepare, address=address)


def _note_model_inside(model: Path, data: list[Path], parts: Parts) -> None:
    """Exit status 0 lets a script delete the data, which must not take the model with it."""
    named = {Path(one.input).resolve() for part in parts for one in part.unreadable}
    places = {model.resolve(), model.parent.resolve() / model.name}
    if not places & named and any(
        x.is_relative_to(folder.resolve()) for x in places for folder in data
    ):
        parts[0].unreadable.append(Unreadable(str(model), MODEL_INSIDE))
