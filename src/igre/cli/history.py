"""`igre history`."""

from igre.classifier import Classifier
from igre.cli import options, output


def history(model: options.Model, form: options.Format = "table") -> None:
    """List the last twenty changes, newest first. `igre undo --change ID` takes one back."""
    changes = Classifier.history(model)
    if form == "json":
        output.as_json(changes)
    elif changes:
        rows = [
            [x["id"], x["time"], x["description"] + " (Taken back.)" * x["undone"]] for x in changes
        ]
        output.table(["id", "time", "change"], rows)
    else:
        output.result(f"{model} has no history beside it.")
