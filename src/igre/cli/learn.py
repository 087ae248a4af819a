"""`igre learn`."""

import itertools
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from igre import lesson
from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.attributes import read_attributes
from igre.data.names import some
from igre.data.sources import Reading, read_labelled
from igre.errors import ModelFileError
from igre.results import RELIABLE_COUNT, LessonReport
from igre.system.extras import require

_MOST_ROWS = 200


def learn(
    model: options.Model,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA...",
            help="Folders of class folders, CSV lists or .npz embeddings. With --label, images.",
        ),
    ] = None,
    label: options.Label = None,
    classes: options.Classes = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Relearn these classes from scratch.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the lesson, and change nothing.")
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
        given = [("--backbone", backbone), ("--generator", generator), ("--head", head)]
        given += [
            ("--attributes", str(attributes or "")),
            *(("--set", x) for x in settings or []),
        ]
        words = [word for flag, value in given if value for word in (flag, value)]
        words += ["--replace"] * replace + ["--dry-run"] * dry_run
        command = f"igre learn {shlex.quote(str(model))} {{}} {shlex.join(words)}".rstrip()
        parts = read_labelled(data or [], None, Reading(label, classes, encoding, command=command))
        given_lesson = lesson.Lesson(parts, replace, table, without_images or ())
        if dry_run:
            report = lesson.check(classifier, given_lesson)
        else:
            prepare: Any = lesson.prepare_here
            if ray:
                require("ray")
                from igre import distributed

                prepare = partial(distributed.prepare, address=ray)
            editing = Classifier.editing(model, create=True, **chosen)
            taught, report = lesson.teach(classifier, given_lesson, editing, prepare)
    _show_lesson(report, dry_run)
    if dry_run:
        output.result(f"This was a dry run: {model} was not {'created' if is_new else 'changed'}.")
        if report.extended:
            output.result(
                "It opens no image. A real run skips a class that was taught the same ones."
            )
    else:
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
        if report.unreadable:
            report.notes.insert(
                0, "Teach mended files alone, or their neighbours will count twice."
            )
    output.finish(report.unreadable, report.notes)


def _show_lesson(report: LessonReport, dry_run: bool) -> None:
    changes = {
        "add" if dry_run else "added": report.added,
        "extend" if dry_run else "extended": report.extended,
        "replace" if dry_run else "replaced": report.replaced,
    }
    rows = [
        [name, change, images, f"{report.recall[name]:.0%}" if name in report.recall else "-"]
        for change, counts in changes.items()
        for name, images in counts.items()
    ]
    if rows:
        header = ["class", "change", "images", "expected recall"][: 4 if report.recall else 3]
        shown = rows if dry_run else rows[:_MOST_ROWS]
        output.table(header, [row[: len(header)] for row in shown], numbers=(2, 3))
        done = ", ".join(
            f"{verb} {count(len(each), 'class')}" for verb, each in changes.items() if each
        )
        left_out = (
            f", and left out {count(len(report.unreadable), 'file')}" if report.unreadable else ""
        )
        output.result(f"\nThe lesson {'would ' * dry_run}{done}{left_out}.")
    if report.repeated:
        output.result(f"Already taught these same images, so unchanged: {some(report.repeated)}.")
    if report.too_few:
        output.note(
            f"Too few images to be reliable (under {RELIABLE_COUNT}): {some(report.too_few, 20)}."
        )
    for name, other in itertools.islice(report.look_alikes.items(), 20):
        output.note(f"Warning: the images of {name!r} look like the class {other!r}.")
    if report.look_alikes:
        rest = (
            f"So do {len(report.look_alikes) - 20} more. " if len(report.look_alikes) > 20 else ""
        )
        output.note(f"{rest}If a name was wrong, `igre undo` or `igre rename` puts it right.")
