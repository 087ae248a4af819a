"""`igre undo`."""

from typing import Annotated

import typer

from igre.cli import options, output
from igre.storage import undo as undoing
from igre.system.shell import quoted


def undo(
    model: options.Model,
    change: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Take back just this change, from `igre history`."),
    ] = None,
) -> None:
    """Take back the last change, or any recent lesson."""
    with output.progress() as progress:
        made, header = undoing.undo(model, change, progress=progress)
    with output.after_change():
        output.result(made.description())
        if made.takes_back and made.kind == "learn" and header.is_adapted:
            output.note(
                "The backbone stays adapted to the model's first lesson. "
                "To adapt it afresh, teach a new model."
            )
        output.note(
            f"If that was a mistake, run: {quoted('igre', 'undo', str(model), '--change', made.id)}"
        )
