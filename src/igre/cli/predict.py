"""`igre predict`."""

from typing import Annotated

import typer

from igre.cli import options, output
from igre.errors import DataError, some
from igre.heads.confidence import DEFAULT_REJECT
from igre.results import Prediction


def predict(
    model: options.Model,
    inputs: options.Inputs,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Classes to show: by default 1, or 5 in JSON."),
    ] = None,
    form: options.RowsFormat = "table",
    min_confidence: options.MinConfidence = 0.0,
    reject: options.Reject = DEFAULT_REJECT,
    backbone: options.Backbone = None,
    images: options.ImagesFolder = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "cpu",
    precision: options.Precision = "auto",
) -> None:
    """Name the class of each input, or call it unknown."""
    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        if not any(path.exists() for path in inputs):
            raise DataError(f"{some(inputs)} does not exist. Check the path.")
        results = classifier.predict(
            inputs,
            top or (5 if form == "json" else 1),
            reject,
            encoding,
            images=images,
            min_confidence=min_confidence,
        )
    if form == "json":
        output.as_json([one.to_dict() for one in results])
    elif form == "csv":
        _print_csv(results)
    else:
        _print_table(results)
    output.finish([one for one in results if one.error])


def _print_table(results: list[Prediction]) -> None:
    rows = []
    for one in results:
        doubt = "unsure (likeliest" if one.known else "unknown (nearest"
        label = one.label if one.status == "known" else f"{doubt}: {one.label})"
        others = ", ".join(f"{name} {score:.0%}" for name, score in one.top[1:])
        confidence = f"{one.confidence:.0%}" if one.known else "-"
        rows.append([one.input, f"error: {one.error}" if one.error else label, confidence, others])
    header = ["input", "class", "confidence", "next" if any(row[3] for row in rows) else ""]
    output.table(header, rows, numbers=(2,))


def _print_csv(results: list[Prediction]) -> None:
    others = max(max(len(one.top) for one in results) - 1, 0)
    ranks = [f"{column}_{rank + 2}" for rank in range(others) for column in ("label", "score")]
    header, rows = ["input", "label", "confidence", "known", *ranks, "error", "novelty", "sure"], []
    for one in results:
        pairs = [cell for name, score in one.top for cell in (name, f"{score:.4f}")]
        cells = (
            [*pairs[:2], str(one.known).lower(), *pairs[2:]] if pairs else [""] * (3 + len(ranks))
        )
        last = [None] * 2 if one.error else [round(one.novelty, 4), str(one.sure).lower()]
        rows.append([one.input, *cells, one.error, *last])
    output.as_csv(header, rows)
