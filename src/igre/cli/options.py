"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from igre.classifier import Classifier
from igre.system.shell import expanded, quoted
from igre.types import Progress


def paths(metavar: str, help: str) -> Any:
    """An argument of several paths, which may be patterns."""
    return typer.Argument(metavar=metavar, help=help, callback=expanded)


def destination(metavar: str, help: str) -> Any:
    """The option that says where to write."""
    return typer.Option("-o", "--output", metavar=metavar, help=help)


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The model file.")]
Label = Annotated[str | None, typer.Option(metavar="NAME", help="One class for all the images.")]
Classes = Annotated[
    Literal["top", "leaf"] | None,
    typer.Option(help="In nested folders, the level that names the classes."),
]
ImagesFolder = Annotated[
    Path | None,
    typer.Option("--images", metavar="FOLDER", help="The folder that holds a list's images."),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of CSV files.")]
Backbone = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="base, small, a timm model or a folder. By default, the model's own or base.",
    ),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    Literal["auto", "float32", "int8", "float16"],
    typer.Option(help="auto is int8 on a CPU where that is safe, and float16 on a GPU."),
]
Generator = Annotated[
    Literal["factor", "abp"] | None,
    typer.Option(help="What remembers the classes. factor is the default; abp is the thesis's."),
]
Head = Annotated[
    Literal["bayes", "linear", "logistic", "svm", "mlp"] | None,
    typer.Option(help="By default, bayes for factor and linear for abp."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as epochs=20. Repeatable."),
]
Attributes = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Class attributes for abp: a CSV table, or CUB's own."),
]
Seed = Annotated[int | None, typer.Option(min=0, metavar="N", help="The seed of all randomness.")]
Reject = Annotated[
    float,
    typer.Option(
        min=0,
        max=0.99,
        metavar="SHARE",
        help="The share of known images that may be called unknown.",
    ),
]
MinConfidence = Annotated[
    float,
    typer.Option(min=0, max=1, metavar="P", help="Leave answers with less confidence to a person."),
]
Inputs = Annotated[list[Path], paths("INPUT...", "Images, folders, CSV lists or .npz embeddings.")]
CopyTo = Annotated[Path | None, destination("FOLDER", "Copy the photos into folders here.")]
RowsFormat = Annotated[
    Literal["table", "json", "csv"], typer.Option("--format", help="The form of the output.")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Embed on this Ray cluster, or on 'auto'.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
Format = Annotated[
    Literal["table", "json"], typer.Option("--format", help="The form of the output.")
]


def model_or_new(
    model: Path | None, backbone: str | None, device: str, precision: str, progress: Progress
) -> Classifier:
    """The model in a file or, if none was named, an untaught model."""
    chosen: dict[str, Any] = {"device": device, "precision": precision, "progress": progress}
    if model:
        return Classifier.load(model, backbone=backbone, **chosen)
    return Classifier(backbone, **chosen)


def settings_of(pairs: list[str] | None) -> dict[str, str]:
    """The `--set` options as a mapping."""
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected KEY=VALUE, not {pair!r}", param_hint="--set")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def restated(context: typer.Context) -> str:
    """The user's command, with `{}` in place of the data and of the options that describe it."""
    words = ["igre", context.info_name or ""]
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.param_type_name == "argument":
            words.append("{}" if parameter.name == "data" else quoted(value))
        elif parameter.name in ("label", "classes", "images") or value in (None, parameter.default):
            continue
        elif value is True:
            words.append(parameter.opts[0])
        else:
            each = value if isinstance(value, list | tuple) else [value]
            words += [quoted(parameter.opts[0], one) for one in each]
    return " ".join(words)
