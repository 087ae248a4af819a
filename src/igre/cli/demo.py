"""`igre demo`."""

import itertools
from pathlib import Path
from typing import Annotated

from igre.cli import options, output
from igre.system.shell import quoted


def demo(
    out: Annotated[
        Path | None, options.destination("FOLDER", "A new folder. By default, igre-demo.")
    ] = None,
    backbone: options.Backbone = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
) -> None:
    """Teach handwritten digits in two lessons, of which the second arrives unlabelled."""
    from igre.cli.digits import run_demo

    names = (Path("igre-demo" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    folder = out or next(name for name in names if not name.exists())
    output.note(
        "Teaching the digits 0 to 4, deleting their images, and then teaching 5 to 9 "
        "from a pile with no labels."
    )
    with output.progress() as progress:
        shown = run_demo(folder, backbone, device, precision, progress)
    rows = [[n, x.total(), *x.most_common(1)[0]] for n, x in enumerate(shown.groups, 1)]
    output.table(["group", "images", "named", "of that digit"], rows, numbers=(0, 1, 2, 3))
    output.result(
        f"\nigre grouped the unlabelled images, and left out {shown.ungrouped} that fit nowhere. "
        "In your place,\nthe demo named each group after its commonest digit, and taught that.\n"
    )
    output.table(
        ["accuracy on", "0-4 after lesson 1", "0-4 after lesson 2", "5-9 after lesson 2"],
        [[name, *(f"{score:.0%}" for score in row)] for name, row in shown.scores.items()],
        numbers=(1, 2, 3),
    )
    model, test = (quoted(str(folder / name)) for name in ("digits.igre", "test"))
    output.result(
        "\nThe training images are gone, and the model remembers them. Try:\n"
        f"  igre predict {model} {quoted(str(folder / 'test' / '3'))}\n"
        f"  igre evaluate {model} {test}\n"
        f"  igre info {model}"
    )
