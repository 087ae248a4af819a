"""Filling in the page's template."""

from pathlib import Path

import jinja2
import numpy as np

from igre.classifier import PathLike
from igre.evaluation.metrics import reliability
from igre.evaluation.report import findings
from igre.evaluation.report.embedding_map import embedding_map
from igre.evaluation.scoring import Evaluation
from igre.system.files import replacing


def write_report(path: PathLike, evaluation: Evaluation, title: str = "Model") -> None:
    """Write the page about an evaluation."""
    taught, classes = evaluation.taught, findings.by_class(evaluation)
    correct = evaluation.truth == evaluation.predicted
    bins = reliability(evaluation.confidence[taught], correct[taught])
    write_page(
        path,
        "page.html",
        title=title,
        model=evaluation.model.info(),
        scores=evaluation.to_dict(),
        classes=classes,
        tenths=np.bincount([min(10 * x.correct // x.images, 9) for x in classes], minlength=10),
        lessons=findings.by_lesson(evaluation, classes),
        pairs=findings.confused_pairs(evaluation),
        bins=list(zip(*bins, strict=True)),
        map=embedding_map(evaluation),
        unreadable=evaluation.unreadable,
        strangers=findings.untaught_classes(evaluation),
    )


def write_page(path: PathLike, template: str, **facts: object) -> None:
    """Write a page. It has no scripts, and loads nothing from anywhere."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    page = templates.get_template(template).render(facts)
    with replacing(Path(path)) as temporary:
        # A file's name may hold bytes that are not text.
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
