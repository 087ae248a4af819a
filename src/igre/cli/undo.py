"""`igre undo`."""

from igre.classifier import Classifier
from igre.cli import options, output
from igre.cli.output import count
from igre.data.names import some
from igre.storage import history


def undo(model: options.Model) -> None:
    """Take back the last change, up to ten times."""
    previous = Classifier.load(model)
    undone, _ = history.undo(model)
    restored = Classifier.load(model)
    before, after = previous.classes, restored.classes
    lessons = [one for one in previous.lessons if one not in restored.lessons]
    output.result(f"Took back the last change. {model} has {count(len(after), 'class')}.")
    for heading, names in {
        "Gone": [name for name in before if name not in after],
        "Back": [name for name in after if name not in before],
        "As before": [x for x in after if x in before and any(x in one.classes for one in lessons)],
    }.items():
        if names:
            output.result(f"{heading}: {some(names)}")
    kept = history.undone_path(model, undone)
    output.note(f"If that was a mistake, copy {kept} over the model before its next change.")
