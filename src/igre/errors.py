"""Errors that a user can mend. Each message names the cause and the remedy."""

from collections.abc import Iterable, Sequence


class IgreError(Exception):
    """The base of every error that a user can mend."""


class DataError(IgreError, ValueError):
    """Images, labels, embeddings or attributes cannot be used as given."""


class ImageError(DataError):
    """One image cannot be read."""


class UnreadableError(DataError):
    """Some inputs cannot be read. `reasons` has the name and the reason for each."""

    def __init__(self, message: str, reasons: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.reasons = list(reasons)


class SettingsError(IgreError, ValueError):
    """A setting is unknown, out of range, or at odds with the model."""


class BackboneError(IgreError):
    """The backbone cannot be had, or is not the one that the model was taught with."""


class ModelFileError(IgreError):
    """A model file is missing, damaged, too new, or cannot be written."""


class UndoError(ModelFileError):
    """There is no change to take back, or the last one is somebody else's."""


class DivergenceError(IgreError):
    """Training ran away to huge or non-finite numbers."""


def some(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
