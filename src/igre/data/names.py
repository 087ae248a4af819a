"""Class names: one spelling for each, and no near-duplicates."""

import difflib
import functools
import numbers
import unicodedata
from collections.abc import Collection, Iterable

from igre.errors import DataError

MAX_NAME_LENGTH = 255
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))


def class_name(label: object) -> str:
    """The label as text in composed Unicode, and with plain spaces.

    macOS decomposes the names of folders, and text pasted into a spreadsheet often has no-break
    spaces. Neither can be told from the usual spelling by eye.
    """
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, str | numbers.Integral):
        raise DataError(f"A label must be text or a whole number, not {label!r}.")
    name = unicodedata.normalize("NFC", str(label)).replace("\xa0", " ").replace("\u202f", " ")
    if not name.strip():
        raise DataError("A class name is empty. Give every image a label.")
    if len(name) > MAX_NAME_LENGTH:
        raise DataError(f"The class name {name[:30]!r}... is over {MAX_NAME_LENGTH} characters.")
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise DataError(f"The class name {name!r} is not valid Unicode. Rename it.")
    return name


def class_names(labels: Iterable[object]) -> list[str]:
    """`class_name` for many labels, of which few are distinct."""
    once = functools.cache(class_name)
    return [once(label) if isinstance(label, str) else class_name(label) for label in labels]


def as_names(labels: object) -> list[str]:
    """One label or several, as names."""
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return [class_name(label) for label in labels]
    return [class_name(labels)]


def appearance(name: str) -> str:
    """What is left of a name without case, and without spaces that the eye does not count."""
    return " ".join(name.translate(_INVISIBLE).casefold().split())


def check_distinct(new: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a new name that differs from another only by letter case or spaces.

    Names that are both known already are let be.
    """
    taught = dict.fromkeys(known)
    spellings = {appearance(name): name for name in taught}
    for name in new:
        if not appearance(name) and name not in taught:
            raise DataError(f"The class name {name!r} has nothing to see. Choose another.")
        other = spellings.setdefault(appearance(name), name)
        if other != name and name not in taught:
            raise DataError(
                f"The class names {name!r} and {other!r} differ only by case or spaces. "
                "Spell them alike if they are one class, or more clearly apart if they are two."
            )


def known_name(label: object, known: Collection[str]) -> str:
    """The name of a class that must exist."""
    name = class_name(label)
    if name not in known:
        close = difflib.get_close_matches(name, list(known), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`igre info` lists its classes."
        raise DataError(f"The model has no class {name!r}. {hint}")
    return name
