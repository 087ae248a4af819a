"""`igre train-backbone`."""

from pathlib import Path
from typing import Annotated

import typer

from igre.cli import options, output
from igre.cli.output import count
from igre.data.dataset import Images
from igre.data.sources import Reading, read_labelled
from igre.errors import DataError
from igre.system.extras import require
from igre.system.files import check_output
from igre.system.shell import quoted


def train_backbone(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The images of the base classes.")],
    out: Annotated[Path, options.destination("FOLDER", "The backbone folder.")],
    architecture: Annotated[
        str,
        typer.Option("--architecture", "--backbone", metavar="NAME", help="A timm architecture."),
    ] = "resnet18",
    size: Annotated[int, typer.Option(min=16, max=2048, help="The input size, in pixels.")] = 224,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the images.")] = 70,
    restart: Annotated[
        int, typer.Option(min=1, help="Epochs in the first cosine cycle; each next is doubled.")
    ] = 10,
    batch_size: Annotated[int, typer.Option(min=2, help="Images in each step.")] = 128,
    learning_rate: Annotated[
        float, typer.Option(min=0, help="Adam's rate at each restart.")
    ] = 0.001,
    base: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="Use only the base classes of `benchmark --base N --seed`."
        ),
    ] = None,
    seed: options.Seed = 0,
    classes: options.Classes = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Train a backbone from scratch. Repeat the command to resume after an interruption."""
    require("torch", "Training a backbone")
    from igre.backbones.torch import training
    from igre.evaluation.comparison.scenario import base_images

    if force:
        (out / training.CHECKPOINT).unlink(missing_ok=True)
    elif not (out / training.CHECKPOINT).exists() and not (
        out.is_dir() and not any(out.glob("[!.]*"))
    ):
        check_output(out, force)
    command = options.restated(context)
    images = read_labelled(data, None, Reading(None, classes, encoding, command=command))[0]
    if not isinstance(images, Images):
        raise DataError("Training a backbone needs images, not embeddings.")
    if base:
        images = base_images(images, base, seed or 0)
    settings = training.TrainingSettings(
        architecture, size, epochs, batch_size, learning_rate, restart, seed=seed or 0
    )
    with output.progress() as progress:
        trained = training.train_backbone(images, out, settings, device, progress)
    resumed = f", resumed after epoch {trained.resumed_at}" if trained.resumed_at else ""
    output.result(
        f"Trained {architecture} for {count(len(trained.losses), 'epoch')}{resumed}. The loss went "
        f"from {trained.losses[0]:.2f} to {trained.losses[-1]:.2f}. "
        f"Use it with --backbone {quoted(str(out))}."
    )
    if trained.earlier:
        output.note(
            f"The earlier weights, which models taught with them need, are in {trained.earlier}."
        )
    output.finish(trained.unreadable, images.notes)
