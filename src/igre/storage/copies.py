"""What a model in memory knows of its files, so that saving it loses nobody's work."""

from pathlib import Path
from typing import Any

from igre.errors import ModelFileError
from igre.storage import modelfile
from igre.types import Arrays


class Copies:
    """The files that a model was read from or written to."""

    def __init__(self) -> None:
        self._checksums: dict[Path, str] = {}
        self._erased: set[Path] | None = None  # after `erase_histories`: the files written since

    def checksum(self, path: Path) -> str | None:
        """The checksum that a file had when it was last read or written."""
        return self._checksums.get(path.resolve())

    def record(self, path: Path, checksum: str) -> None:
        """Note that the file holds this model."""
        self._checksums[path.resolve()] = checksum

    def erase_histories(self) -> None:
        """Make the next write to each file drop that file's undo history."""
        self._erased = set()

    def to_replace(self, path: Path, overwrite: bool) -> modelfile.Stored | None:
        """What a locked file holds. Unless `overwrite`, that must be what was last seen there."""
        try:
            previous = modelfile.read(path)
        except ModelFileError:
            previous = None
        seen = self.checksum(path)
        if path.exists() and not overwrite and (previous is None or previous.checksum != seen):
            raise ModelFileError(
                f"{path} has changed since this model was loaded. Load it again and repeat "
                "the change, or pass overwrite=True."
                if seen
                else f"{path} already exists. Choose another name, or pass overwrite=True."
            )
        return previous

    def write(
        self,
        path: Path,
        metadata: dict[str, Any],
        arrays: Arrays,
        previous: modelfile.Stored | None,
    ) -> None:
        """Replace a locked file, which holds `previous`."""
        erase = self._erased is not None and path.resolve() not in self._erased
        self.record(path, modelfile.write(path, metadata, arrays, previous, erase))
        if self._erased is not None:
            self._erased.add(path.resolve())
