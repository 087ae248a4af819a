"""`igre copy-backbone`."""

from pathlib import Path
from typing import Annotated

from igre.backbones import store
from igre.classifier import Classifier
from igre.cli import options, output
from igre.system.files import check_output
from igre.system.shell import quoted


def copy_backbone(
    model: options.Model,
    out: Annotated[Path, options.destination("FOLDER", "The folder to write.")],
    force: options.Force = False,
) -> None:
    """Copy a model's backbone to a folder, for a machine with no network."""
    check_output(out, force, model)
    with output.progress() as progress:
        store.copy_out(Classifier.load(model).backbone.cached(progress), out, progress)
    output.result(
        f"Wrote {out}. On the other machine, give it once as --backbone {quoted(str(out))}."
    )
