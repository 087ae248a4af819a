"""Names for the array and callback types that every part shares."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a stage, the units done, and the units in all (0 if unknown)."""


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""
