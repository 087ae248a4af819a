"""`igre embed`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from igre import embedding
from igre.cli import options, output
from igre.cli.output import count
from igre.data.embeddings import write_embeddings
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.errors import DataError
from igre.system.extras import require_ray
from igre.system.files import check_output


def embed(
    context: typer.Context,
    data: Annotated[list[Path], options.paths("DATA...", "Class folders or CSV lists.")],
    out: Annotated[Path, options.destination("FILE.npz", "The file to write.")],
    label: options.Label = None,
    classes: options.Classes = None,
    no_labels: Annotated[
        bool, typer.Option("--no-labels", help="Embed photos that have no classes.")
    ] = False,
    images: options.ImagesFolder = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Use this model's backbone.")
    ] = None,
    backbone: options.Backbone = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    ray: options.Ray = None,
    force: options.Force = False,
) -> None:
    """Write images' embeddings to a file that every command takes as data."""
    if out.suffix.lower() != ".npz":
        raise typer.BadParameter("an embeddings file's name ends in .npz", param_hint="-o")
    check_output(out, force)
    if no_labels:
        parts = read_unlabelled(data, encoding, images)
        for part in parts:
            part.labels = None
    else:
        how = Reading(label, classes, encoding, command=options.restated(context), images=images)
        try:
            parts = read_labelled(data, None, how)
        except DataError as error:
            if _holds_inputs(data, encoding, images):
                raise DataError(
                    f"{error}\nFor photos with no classes yet, add --no-labels."
                ) from error
            raise
    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        if ray:
            require_ray()
            from igre import distributed

            parts = [distributed.embed(classifier, parts, ray)]
        embedded = embedding.embed(classifier, parts)
    write_embeddings(out, embedded)
    rows, width = embedded.values.shape
    output.result(f"Wrote {count(rows, 'embedding')} of width {width} to {out}.")
    output.finish(embedded.unreadable, embedded.notes)


def _holds_inputs(data: list[Path], encoding: str, images: Path | None) -> bool:
    """Whether the data can be read once its labels are left aside."""
    with suppress(DataError):
        return all(map(Path.exists, data)) and bool(read_unlabelled(data, encoding, images))
    return False
