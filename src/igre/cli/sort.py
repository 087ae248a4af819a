"""`igre sort`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from igre.cli import options, output
from igre.cli.output import count
from igre.data.sources import read_unlabelled
from igre.embedding import Parts
from igre.errors import DataError, some
from igre.heads.confidence import DEFAULT_REJECT
from igre.results import SORT_CONFIDENCE, Grouped, Sorted
from igre.system.shell import quoted


def sort(
    model: options.Model,
    inputs: options.Inputs,
    out: options.CopyTo = None,
    min_confidence: options.MinConfidence = SORT_CONFIDENCE,
    form: options.RowsFormat = "table",
    reject: options.Reject = DEFAULT_REJECT,
    backbone: options.Backbone = None,
    images: options.ImagesFolder = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
) -> None:
    """Sort photos into known classes, unsure ones, and groups of new ones."""
    from igre.piles import sorting

    with output.progress() as progress:
        classifier = options.model_or_new(model, backbone, device, precision, progress)
        parts = read_pile(inputs, encoding, images)
        outcome = sorting.sort(classifier, parts, min_confidence, reject, folder=out)
    rows = [one for one in outcome.rows if not one.error]
    if form != "table":
        print_rows(outcome.rows, form)
    elif out:
        _print_folders(rows)
    else:
        _print_photos(rows)
    totals, groups = Counter(one.status for one in rows), {x.group for x in rows if x.group}
    output.note(
        f"Of {count(len(rows), 'photo')}: {totals['known']:,} known, {totals['unsure']:,} unsure, "
        f"and {totals['new']:,} new, with {count(len(groups), 'group')} among the new."
    )
    if out:
        output.note(f"Copied them to {out}, and listed them in {outcome.log}.")
        if alone := sum(one.status == "new" and not one.group for one in rows):
            output.note(f"The folder unsure also has {count(alone, 'new photo')} with no group.")
        if groups:
            command = quoted("igre", "learn", str(model), str(out / "new"))
            output.note(f"Rename each group after its class, and then run:\n  {command}")
    output.finish([one for one in outcome.rows if one.error], outcome.notes)


def read_pile(inputs: list[Path], encoding: str, images: Path | None) -> Parts:
    """The inputs of `group` or `sort`."""
    parts = read_unlabelled(inputs, encoding, images)
    if not any(place.exists() for path in inputs for place in (path, *_zips_around(path))):
        raise DataError(f"{some(inputs)} does not exist. Check the path.")
    return parts


def _zips_around(path: Path) -> list[Path]:
    return [parent for parent in path.parents if parent.suffix.lower() == ".zip"]


def print_rows(rows: Sequence[Grouped | Sorted], form: str) -> None:
    """Print a row for each input, as JSON or CSV."""
    from igre.piles.sorting import cells

    if form == "json":
        output.as_json([one.to_dict() for one in rows])
    else:
        output.as_csv(list(cells(rows[0])), [list(cells(one).values()) for one in rows])


def _print_folders(rows: list[Sorted]) -> None:
    folders: dict[str, list[Sorted]] = {}
    for one in sorted(rows, key=_order):
        folders.setdefault(str(one.copy).rpartition("/")[0], []).append(one)
    lines = [[name, len(x), x[0].input if x[0].group else ""] for name, x in folders.items()]
    typical = "most typical" if any(line[2] for line in lines) else ""
    output.table(["folder", "photos", typical], lines, numbers=(1,))


def _print_photos(rows: list[Sorted]) -> None:
    lines = [
        [one.input, one.status, one.label, f"{one.confidence:.0%}"]
        if one.known
        else [one.input, one.status, f"group {one.group}" if one.group else "-", "-"]
        for one in sorted(rows, key=_order)
    ]
    output.table(["input", "status", "class or group", "confidence"], lines, numbers=(3,))


def _order(one: Sorted) -> tuple[int, str, int, int]:
    if one.group:
        return 1, "", one.group, one.rank or 0
    return (0, str(one.label), 0, 0) if one.status == "known" else (2, str(one.status), 0, 0)
