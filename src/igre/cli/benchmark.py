"""`igre benchmark`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from igre.classifier import Classifier
from igre.cli import options, output
from igre.data.attributes import read_attributes
from igre.data.sources import Reading


def benchmark(
    train: Annotated[
        Path, typer.Argument(metavar="TRAIN", help="Data, or a published data set's folder.")
    ],
    test: Annotated[
        Path,
        typer.Argument(
            metavar="TEST", help="Likewise. For a published data set, its folder again."
        ),
    ],
    base: Annotated[int, typer.Option(min=0, metavar="N", help="Classes in the base task, or 0.")],
    tasks: Annotated[
        int, typer.Option(min=1, metavar="N", help="Tasks that share the other classes.")
    ],
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help="factor (the default), abp, abp-thesis, finetune, joint, ncm, slda, fecam, "
            "ranpac, ewc, icarl, vae, gan, or package.module:Class. Repeatable.",
        ),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Runs, each in another class order.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the first run.")] = 0,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Adapt the backbone to each run's first task. Slow.")
    ] = False,
    form: options.Format = "table",
    out: Annotated[
        Path | None, options.destination("FOLDER", "Write matrices and a plot; resumable.")
    ] = None,
    generator: options.Generator = None,
    head: options.Head = None,
    attributes: options.Attributes = None,
    settings: options.Settings = None,
    classes: options.Classes = None,
    backbone: options.Backbone = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    force: options.Force = False,
) -> None:
    """Compare methods: a base task, and then tasks of new classes."""
    from igre.evaluation import benchmark as run
    from igre.evaluation.comparison.results import check_folder, write_results

    if out:
        check_folder(out, force)
    if generator and methods and not any(name.startswith(generator) for name in methods):
        raise typer.BadParameter(f"add --method {generator} instead", param_hint="--generator")
    if train.is_file() and train.resolve() == test.resolve():
        output.note("Warning: TRAIN and TEST are one file, so this measures training accuracy.")
    sys.path.append(str(Path.cwd()))  # for a researcher's own method
    with output.progress() as progress, contextlib.redirect_stdout(sys.stderr):  # it may print
        results = run(
            train,
            test,
            base=base,
            tasks=tasks,
            methods=methods or [generator or "factor"],
            seeds=range(seed, seed + seeds),
            head=head,
            settings=options.settings_of(settings),
            attributes=attributes and read_attributes(attributes, encoding).rows,
            reading=Reading(classes=classes, encoding=encoding),
            embedder=Classifier(backbone, device=device, precision=precision, progress=progress),
            adapt=adapt,
            cache=out and out / "igre-runs",
            progress=progress,
        )
    summaries = results.summary()
    for summary in summaries:
        if summary["differences"]:
            output.note(
                f"{summary['method']} differs from the thesis: {'; '.join(summary['differences'])}."
            )
    if form == "json":
        output.as_json(summaries)
    else:
        shares = {
            "final": "final %",
            "average_incremental": "avg incr %",
            "A": f"A_{tasks} %",
            "B": f"B_{tasks} %",
            "forgetting": "forgetting %",
        }
        rows = [
            [one["method"]]
            + [
                "-" if one[key] is None else f"{100 * one[key]:.1f} ± {100 * one[key + '_std']:.1f}"
                for key in shares
            ]
            + [f"{one['learn_seconds']:.1f}", f"{one['state_bytes'] / 1e6:.2f}"]
            for one in summaries
        ]
        output.table(["method", *shares.values(), "learn s", "MB"], rows, numbers=range(1, 8))
    if out:
        results.notes += write_results(out, results)
    output.finish(results.unreadable, results.notes)
