"""`igre info`."""

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.editing import undoing
from igre.errors import some
from igre.storage.model import changes_of

_MOST_LESSONS = 50


def info(model: options.Model, form: options.Format = "table") -> None:
    """Show what a model is, its classes and its lessons."""
    classifier = Classifier.load(model)
    facts = classifier.info()
    facts["undo_steps"] = len(undoing.steps(changes_of(classifier)))
    if form == "json":
        output.as_json(facts)
        return
    settings = ", ".join(
        f"{key}={'auto' if v is None else v}" for key, v in facts["settings"].items()
    )
    width = f", width {facts['width']}" if facts["width"] else ""
    output.table(
        ["model", str(model)],
        [
            ["format", f"version {facts['format_version']}, {model.stat().st_size / 1e6:.2f} MB"],
            ["backbone", f"{facts['backbone'] or 'none (embeddings only)'}{width}"],
            ["generator", facts["generator"]],
            ["head", facts["head"]],
            ["settings", settings],
            ["undo", count(facts["undo_steps"], "step")],
        ],
    )
    output.result()
    recalls = {name: output.recall(**one) for name, one in facts["recall"].items() if one}
    rows = [[name, images, recalls.get(name, "-")] for name, images in facts["classes"].items()]
    output.table(["class", "images", "expected recall"], rows, numbers=(1, 2))
    output.result()
    rows = [
        [number, lesson["time"], sum(lesson["classes"].values()), some(lesson["classes"], 5)]
        for number, lesson in enumerate(facts["lessons"], 1)
    ][-_MOST_LESSONS:]
    output.table(["lesson", "time", "images", "classes"], rows, numbers=(0, 2))
