"""`igre group`."""

from pathlib import Path
from typing import Annotated

import typer

from igre.cli import options, output
from igre.cli.output import count
from igre.cli.sort import print_rows, read_pile
from igre.results import Grouped
from igre.system.shell import quoted


def group(
    inputs: options.Inputs,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="A model of similar photos, which improves the groups."
        ),
    ] = None,
    groups: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="The number of groups, if you know it.")
    ] = None,
    out: options.CopyTo = None,
    form: options.RowsFormat = "table",
    backbone: options.Backbone = None,
    images: options.ImagesFolder = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
) -> None:
    """Propose classes for unlabelled photos."""
    from igre.piles import sorting

    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        outcome = sorting.group(classifier, read_pile(inputs, encoding, images), groups, out)
    rows = [one for one in outcome.rows if not one.error]
    if form == "table":
        _print_table(rows)
    else:
        print_rows(outcome.rows, form)
    numbers = [one.group for one in rows if one.group]
    summary = f"{count(len(set(numbers)), 'group')} of {count(len(numbers), 'photo')} in all"
    if alone := len(rows) - len(numbers):
        summary += f", and {count(alone, 'photo')} that fit nowhere"
    output.note(f"Found {summary}.")
    if out:
        output.note(
            f"Copied them to {out}, and listed them in {outcome.log}. Rename each group after its "
            f"class, and then run:\n  {quoted('igre', 'learn', str(model or 'MODEL'), str(out))}"
        )
    output.finish([one for one in outcome.rows if one.error], outcome.notes)


def _print_table(rows: list[Grouped]) -> None:
    rows = sorted(rows, key=lambda one: (one.group is None, one.group or 0, one.rank or 0))
    lines = [[one.group or "-", one.input] for one in rows]
    output.table(["group", "input, the most typical first"], lines, numbers=(0,))
