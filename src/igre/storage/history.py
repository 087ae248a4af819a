"""A model's history on disk: a file for each recent change, and the photos' fingerprints.

They lie in MODEL.history/LINEAGE. Files are added before a commit and deleted after it, and only
those that the model lists count. So the history fits the model whenever a writer is killed.
"""

import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from igre.editing.change import Change, Kind
from igre.editing.log import FORGOTTEN, Log
from igre.editing.parts import numbers_of
from igre.editing.photos import Photos
from igre.editing.pieces import changed_classes, pieces_of
from igre.errors import ModelFileError
from igre.storage import format
from igre.storage.envelope import DAMAGE
from igre.storage.format import Header, Listing, Stored
from igre.storage.locking import history_folder
from igre.system.files import opened, patiently, replacing

_PHOTOS = "photos"
_OLD_VERSION = re.compile(r"([0-9a-f]{64}|undone-\w+)\.igre")


class History:
    """The history of the model file that has this header."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header

    @cached_property
    def folder(self) -> Path:
        """MODEL.history or, if the model was renamed in its folder, that of its former name."""
        own, header = history_folder(self.path), self.header
        sign = f"{header.versions[0]}.igre" if header.versions else header.lineage
        with suppress(OSError):
            if not (own / sign).exists():
                return next(
                    (
                        x
                        for x in own.parent.glob("*.history")
                        if (x / sign).exists() and not self._is_used(x)
                    ),
                    own,
                )
        return own

    @property
    def is_complete(self) -> bool:
        """Whether all that the model lists is there."""
        names = [f"{self.header.lineage}/{one.name}" for one in self.header.changes]
        names += [f"{name}.igre" for name in self.header.versions]
        return all((self.folder / name).exists() for name in names)

    def changes(self, in_full: bool = False) -> list[Change]:
        """The changes, newest first, as far as they can be read."""
        changes = []
        with suppress(OSError, ModelFileError, *DAMAGE):
            for listing in self.header.changes:
                with opened(self._files / listing.name) as file:
                    changes.append(format.decode_change(file, in_full))
            if self.header.versions and (later := format.read(self.path)).header == self.header:
                for name in self.header.versions:
                    earlier = format.read(self.folder / f"{name}.igre")
                    changes.append(_between_versions(earlier, later))
                    later = earlier
        return changes

    def photos(self) -> Photos:
        """The fingerprints, as far as they can be read.

        A part's id is the same in every model. So when a merged model is copied over one of its
        sources, the fingerprints that the source left in the folder still hold.
        """
        photos = Photos()
        for path in self.folder.glob(f"*/{_PHOTOS}"):
            with suppress(OSError, ModelFileError, *DAMAGE), opened(path) as file:
                photos |= format.decode_photos(file)
        return photos

    def strays(self) -> list[Path]:
        """What else lies in the folder, such as the history of an earlier model of this name."""
        own = {"lock", self.header.lineage, _PHOTOS, *(one.name for one in self.header.changes)}
        return [x for x in (*self.folder.glob("*"), *self._files.glob("*")) if x.name not in own]

    def add(self, changes: list[tuple[Listing, Change]], photos: Photos) -> None:
        """Before a commit: write the files that the new version will list."""
        own = history_folder(self.path) / self.header.lineage
        if self._files != own and self._files.exists():
            patiently(lambda: self._files.rename(own))
        own.mkdir(0o700, exist_ok=True)
        for listing, change in changes:
            _write(own / listing.name, format.encode_change(change))
        _write(own / _PHOTOS, format.encode_photos(photos, secrets.randbits(64) | 1))

    def sweep(self, header: Header, photos: Photos | None) -> None:
        """After the commit of `header`: delete what it does not list.

        `photos` are given if a class was forgotten. The change has been made, so nothing here may
        fail it; the next one deletes what is left.
        """
        folder = history_folder(self.path)
        own, listed = folder / header.lineage, {_PHOTOS, *(one.name for one in header.changes)}
        with suppress(OSError):
            stale = [entry for entry in own.iterdir() if entry.name not in listed]
            stale += [*folder.glob(".*.tmp"), *folder.glob("undone-*.igre")]
            stale += [self.folder / f"{name}.igre" for name in self.header.versions]
            if photos is not None:
                stale += [entry for entry in folder.iterdir() if _OLD_VERSION.fullmatch(entry.name)]
            for entry in stale:
                with suppress(OSError):
                    patiently(entry.unlink)
            if photos is not None:
                _write(own / _PHOTOS, format.encode_photos(photos, secrets.randbits(64) | 1))
            if self.folder != folder and [x.name for x in self.folder.iterdir()] in ([], ["lock"]):
                shutil.rmtree(self.folder)

    @property
    def _files(self) -> Path:
        return self.folder / self.header.lineage

    def _is_used(self, folder: Path) -> bool:
        """Whether the model that a history is named after is there, and this one is its copy."""
        try:
            owner = format.read(folder.with_suffix(""), with_arrays=False).header
        except ModelFileError:
            return folder.with_suffix("").exists()
        return owner.lineage == self.header.lineage or bool(owner.versions and self.header.versions)


def worth_keeping(photos: Photos, log: Log) -> Photos:
    """The fingerprints of the parts that a model has, or that an undo may bring back."""
    undone = numbers_of(key for key, mark in log.marks.items() if mark != FORGOTTEN)
    return photos.within(np.concatenate([log.parts.numbers, undone]))


def _write(path: Path, content: bytes) -> None:
    with replacing(path, mode=0o600) as temporary:
        temporary.write_bytes(content)


def _between_versions(earlier: Stored, later: Stored) -> Change:
    """The change between two files of a version 1 history."""
    before, after = format.log_of(earlier), format.log_of(later)
    change = Change.between(before, after, later.header.checksum[:8], "learn")
    kind: Kind = (
        "rename"
        if change.renamed
        else "merge"
        if len({x.lesson for x in change.after}) > 1
        else "learn"
    )
    recipe = earlier.header.recipe
    time = datetime.fromtimestamp(later.path.stat().st_mtime, UTC).isoformat(timespec="seconds")
    change = replace(
        change, kind=kind, time=time, recipe=None if recipe == later.header.recipe else recipe
    )
    if before.parts and before.parts.keys().isdisjoint(after.parts) and not change.renamed:
        change = replace(change, kind="overwrite")
    if change.kind == "overwrite" or not recipe.is_separable:
        return replace(change, is_whole=True, content=earlier.path.read_bytes())
    learner = format.contents_of(earlier).learner
    return replace(change, pieces=pieces_of(learner, before, changed_classes(before, after)))
