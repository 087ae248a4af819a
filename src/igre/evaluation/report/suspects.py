"""The suspects of a label check as one self-contained HTML page."""

from functools import cache
from pathlib import Path

import numpy as np

from igre.curation.neighbours import unit
from igre.data.dataset import rows_by_label
from igre.evaluation.report.findings import data_uri
from igre.evaluation.report.page import write_page
from igre.piles.checking import Checked

MOST_PICTURED = 300
_SAMPLE = 100  # the photos of a class among which a typical one is looked for


def write_suspects(path: Path, checked: Checked, title: str) -> None:
    """Show each suspect between a typical photo of its class and one of the suggested class."""
    data, inputs = checked.embedded.data, checked.embedded.readable
    row_of = {one.index_in_data: row for row, one in enumerate(inputs)}
    doubted = {row_of[one.index] for one in checked.suspects}
    by_label, names = rows_by_label(data.labels or []), data.short_names()
    short = {inputs[row].name: names[row] for row in doubted}

    @cache
    def typical(label: str) -> str | None:
        if not (rows := [row for row in by_label.get(label, []) if row not in doubted][:_SAMPLE]):
            return None
        directions = unit(checked.embedded.scaling.apply(data.values[rows]))
        return data_uri(inputs[rows[np.argmax(directions @ directions.mean(axis=0))]].source)

    cards = [
        {
            "suspect": one,
            "name": names[row_of[one.index]],
            "twin": one.same_as and short[one.same_as],
            "pictures": [
                data_uri(inputs[row_of[one.index]].source),
                typical(one.label),
                typical(one.suggested),
            ]
            if rank < MOST_PICTURED
            else [None] * 3,
        }
        for rank, one in enumerate(checked.suspects)
    ]
    counts = {"photos": len(inputs), "unreadable": len(data.unreadable), "pictured": MOST_PICTURED}
    write_page(path, "suspects.html", title=title, cards=cards, **counts)
