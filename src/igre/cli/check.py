"""`igre check`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from igre.cli import options, output
from igre.cli.output import count
from igre.data.sources import Reading, read_labelled
from igre.piles import checking
from igre.results import Suspect
from igre.system.files import check_output


def check(
    context: typer.Context,
    data: Annotated[
        list[Path],
        options.paths("DATA...", "Class folders, CSV lists or .npz embeddings."),
    ],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Also compare with this model's classes."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also show the suspects on a page.")
    ] = None,
    form: options.RowsFormat = "table",
    label: options.Label = None,
    classes: options.Classes = None,
    backbone: options.Backbone = None,
    images: options.ImagesFolder = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    force: options.Force = False,
) -> None:
    """List the photos whose label is probably wrong, the worst first."""
    if report:
        check_output(report, force, *data)
    command = options.restated(context)
    parts = read_labelled(data, None, Reading(label, classes, encoding, "train", command, images))
    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        checked = checking.check(classifier, parts)
    suspects, embedded = checked.suspects, checked.embedded.data
    if form == "json":
        output.as_json([one.to_dict() for one in suspects])
    elif form == "csv":
        rows = [list(one.to_dict().values()) for one in suspects]
        output.as_csv([one.name for one in fields(Suspect)], rows)
    elif suspects:
        _print_table(suspects)
    output.note(f"{count(len(suspects), 'suspect')} among {count(len(embedded.values), 'photo')}.")
    if report:
        from igre.evaluation.report.suspects import write_suspects

        write_suspects(report, checked, title=data[0].resolve().name)
        output.note(f"Wrote {report}.")
    output.finish(embedded.unreadable, checked.notes)


def _print_table(suspects: list[Suspect]) -> None:
    rows = [[x.input, x.label, x.suggested, f"{x.score:.2f}", x.same_as or ""] for x in suspects]
    twins = "same photo as" if any(one.same_as for one in suspects) else ""
    output.table(["input", "label", "suggested", "score", twins], rows, numbers=(3,))
