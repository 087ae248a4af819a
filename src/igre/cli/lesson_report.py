"""What `igre learn` says of a lesson."""

from collections.abc import Sequence
from pathlib import Path

from igre.cli import output
from igre.cli.output import count
from igre.errors import some
from igre.results import RELIABLE_COUNT, LessonReport, Suspect
from igre.system.shell import quoted

_MOST_ROWS, _MOST_WARNINGS, _MOST_SUSPECTS = 200, 20, 100


def show_lesson(report: LessonReport, model: Path, dry_run: bool) -> None:
    """Print what changed, and then what needs the teacher's attention."""
    _show_changes(report, dry_run)
    if report.adaptation:
        output.result(str(report.adaptation))
    if report.skipped:
        output.result(f"Already taught, so skipped: {output.counted(report.skipped)}.")
    if report.too_few:
        output.note(
            f"Too few images to be reliable (under {RELIABLE_COUNT}): {some(report.too_few, 20)}."
        )
    _warn(
        [
            f"the images of {name!r} show only "
            f"{'one scene' if scenes == 1 else f'{scenes} scenes'}. Add photos with "
            "another view, background or light."
            for name, scenes in report.few_scenes.items()
        ]
    )
    _warn(
        [
            f"{one.input} is still not recognised as {one.label!r}. Teach more photos like it."
            for one in report.unrecognised
        ]
    )
    doubts = [
        f"{one.input} is taught as both {one.label!r} and {one.other!r}."
        for one in report.conflicts
        if one.index not in {suspect.index for suspect in report.suspects}
    ]
    alike = [
        f"the images of {name!r} look like the class {other!r}."
        for name, other in report.look_alikes.items()
    ]
    _warn(doubts)
    _warn(alike)
    _show_suspects(report.suspects)
    command = quoted("igre", "undo", str(model), "--change", report.change or "")
    if report.suspects:
        output.note(
            "Look at them before you delete the photos: `igre check DATA --report FILE.html` shows "
            f"them as pictures. To mend a label, move the photo and teach again after: {command}"
        )
    elif report.change and doubts:
        output.note(
            f"Take back the lesson with the wrong name. `{quoted('igre', 'history', model)}` lists "
            f"the earlier ones, and this one goes with: {command}"
        )
    elif report.change and alike:
        output.note(f"If a name was wrong, use `igre rename`, or take the lesson back: {command}")


def _show_changes(report: LessonReport, dry_run: bool) -> None:
    changes = {
        "add" if dry_run else "added": report.added,
        "extend" if dry_run else "extended": report.extended,
        "replace" if dry_run else "replaced": report.replaced,
    }
    recalls = {x: output.recall(share, *report.intervals[x]) for x, share in report.recall.items()}
    rows = [
        [name, change, images, recalls.get(name, "-")]
        for change, counts in changes.items()
        for name, images in counts.items()
    ]
    if not rows:
        return
    header = ["class", "change", "images", "expected recall"][: 4 if recalls else 3]
    shown = rows if dry_run else rows[:_MOST_ROWS]
    output.table(header, [row[: len(header)] for row in shown], numbers=(2, 3))
    done = ", ".join(
        f"{verb} {count(len(each), 'class')}" for verb, each in changes.items() if each
    )
    left_out = (
        f", and left out {count(len(report.unreadable), 'file')}" if report.unreadable else ""
    )
    output.result(f"\nThe lesson {'would ' * dry_run}{done}{left_out}.")


def _show_suspects(suspects: Sequence[Suspect]) -> None:
    if suspects:
        output.note(f"Warning: {count(len(suspects), 'photo')} may have the wrong label:")
    for one in suspects[:_MOST_SUSPECTS]:
        why = f"is the same photo as {one.same_as}, in" if one.same_as else "looks like"
        output.note(f"  {one.input} is labelled {one.label!r}, but {why} {one.suggested!r}")
    if len(suspects) > _MOST_SUSPECTS:
        output.note(f"  and {len(suspects) - _MOST_SUSPECTS:,} more, which `igre check` lists")


def _warn(warnings: Sequence[str]) -> None:
    for text in warnings[:_MOST_WARNINGS]:
        output.note(f"Warning: {text}")
    if len(warnings) > _MOST_WARNINGS:
        output.note(f"There are {len(warnings) - _MOST_WARNINGS:,} more warnings like these.")
