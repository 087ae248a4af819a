"""Every key of the model file and of its history, and the upgrade from version 1.

docs/model-file.md describes the format.
"""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from igre.backbones.spec import BackboneSpec
from igre.editing.change import Change
from igre.editing.log import Log
from igre.editing.parts import CHANGE_DIGITS, PART_DIGITS, Part, Parts
from igre.editing.photos import Photos
from igre.editing.pieces import Piece
from igre.errors import ModelFileError, SettingsError
from igre.generators.factor import stacked, unstacked
from igre.generators.protocol import Generator
from igre.generators.scatter import Scatter
from igre.heads.anchors import Anchors
from igre.heads.confidence import MARGIN_SUMS, Evidence
from igre.heads.decider import Decider
from igre.heads.replay import ReplayHead
from igre.heads.whitening import Whitener
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.records import Holding, Record
from igre.learning.scaling import Scaling
from igre.storage import envelope
from igre.system.files import opened
from igre.types import Array, Arrays

FORMAT_VERSION = 2


class Contents(NamedTuple):
    """What a model file says of the classifier."""

    learner: Learner
    log: Log
    backbone: BackboneSpec | None
    attribute_names: list[str] | None


class Listing(NamedTuple):
    """A change that a model file lists, with the name of its file in the history."""

    id: str
    undoes: str | None
    name: str


@dataclass(frozen=True)
class Header:
    """What tells one version of a model file from another, and leads to its history."""

    checksum: str
    format_version: int
    lineage: str
    """A random id that the model keeps for life, and that its copies share."""
    changes: list[Listing]
    """Newest first."""
    versions: list[str]
    """For version 1, whose history is whole earlier files: their checksums, newest first."""
    recipe: Recipe
    is_adapted: bool


class Stored(NamedTuple):
    """A model file, in the terms of the newest format."""

    path: Path
    header: Header
    metadata: dict[str, Any]
    arrays: Arrays


def read(path: Path, with_arrays: bool = True) -> Stored:
    """Read a model file. It takes no lock, since files are only ever replaced whole.

    Without its arrays, the file is not checked for damage.
    """
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise ModelFileError(
            f"The model {path} {problem}. Check the path; `igre learn` creates one."
        )
    try:
        with opened(path) as file:
            return decode(file, path, with_arrays)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error


def decode(file: IO[bytes], path: Path, with_arrays: bool = True) -> Stored:
    """Read a model from an open file."""
    with _checked(path):
        metadata = envelope.read_metadata(file)
        if (version := metadata["format_version"]) > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, and this igre reads versions up to "
                f"{FORMAT_VERSION}. Upgrade igre to open it."
            )
        arrays = envelope.read_arrays(file, metadata) if with_arrays else {}
        versions = metadata["history"] if version == 1 else []
        if version == 1:
            metadata, arrays = _from_version_1(metadata, arrays)
        if "parts" in metadata:
            listed, table = _log_fields(Parts.of([Part(*row) for row in metadata.pop("parts")]))
            metadata, arrays = metadata | listed, arrays | table
        header = _header(metadata, version, versions)
        names = [header.lineage, *versions, *(one.name for one in header.changes)]
        if not all(re.fullmatch("[0-9a-f]{8,64}", name) for name in names):
            raise ValueError("its history is malformed")
        return Stored(path, header, metadata, arrays)


def encode(
    path: Path, metadata: dict[str, Any], arrays: Arrays, lineage: str, changes: list[Listing]
) -> tuple[Header, list[memoryview]]:
    """The header and the bytes of a model file with this history."""
    if bad := [name for name, array in arrays.items() if not _is_finite(array)]:
        raise ModelFileError(
            f"Refusing to save non-finite numbers in {bad[0]}; {path} is unchanged."
        )
    metadata = metadata | {"format_version": FORMAT_VERSION, "id": lineage, "history": changes}
    checksum, content = envelope.sealed(metadata, arrays)
    if len(content[0]) > envelope.MAX_HEADER_BYTES:
        raise ModelFileError(f"The names of the classes are too large; {path} is unchanged.")
    return _header(metadata | {"checksum": checksum}, FORMAT_VERSION, []), content


def contents_of(stored: Stored, custom: Generator | None = None, device: str = "auto") -> Contents:
    """The classifier in a file. `custom` is the user's own generator, if it has one."""
    metadata, arrays = stored.metadata, stored.arrays
    with _checked(stored.path):
        changes = _under("backbone.", arrays)
        spec = metadata["backbone"] and BackboneSpec.from_dict(metadata["backbone"], changes)
        learner = Learner(stored.header.recipe, custom, device)
        learner.early_width = spec.early_width if spec else 0
        learner.scaling = metadata["scaling"] and Scaling(**metadata["scaling"])
        learner.lessons_taught = metadata["lessons_taught"]
        learner.generator.restore(metadata["generator_labels"], _under("generator.", arrays))
        records = _records(list(metadata["classes"].values()), arrays)
        learner.records = dict(zip(metadata["classes"], records, strict=True))
        if "scatter" in arrays:
            learner.scatter = Scatter([*learner.summaries().values()], _square(arrays["scatter"]))
            learner.whitener = Whitener(_square(arrays["whitener"]).T)
        if labels := metadata.get("head_labels"):
            scenes = [learner.records[label].scenes for label in labels]
            anchors = Anchors(arrays["anchors"], scenes, learner.early)
            learner.built = Decider(labels, ReplayHead(_under("head.", arrays)), anchors)
        return Contents(learner, log_of(stored), spec, metadata["attribute_names"])


def log_of(stored: Stored) -> Log:
    """The log of lessons in a file that was read with its arrays."""
    metadata = stored.metadata
    with _checked(stored.path):
        parts = Parts(stored.arrays["log"], metadata["log_labels"], metadata["mistaken"])
        return Log(parts, metadata["marks"])


def fields_of(contents: Contents) -> tuple[dict[str, Any], Arrays]:
    """The inverse of `contents_of`."""
    learner, log, spec, attribute_names = contents
    metadata = asdict(learner.recipe) | {
        "backbone": spec and spec.to_dict(),
        "scaling": learner.scaling and asdict(learner.scaling),
        "classes": learner.counts,
        "generator_labels": learner.generator.labels,
        "attribute_names": attribute_names,
        "lessons_taught": learner.lessons_taught,
        "marks": log.marks,
    }
    listed, arrays = _log_fields(log.parts)
    metadata |= listed
    arrays |= {f"generator.{key}": value for key, value in learner.generator.state().items()}
    arrays |= _record_arrays(list(learner.records.values()))
    if spec and spec.changes:
        arrays |= {f"backbone.{key}": value for key, value in spec.changes.items()}
    if (scatter := learner.costly_scatter()) and (dense := learner.whitening().matrix) is not None:
        arrays |= {"scatter": _triangle(scatter.matrix), "whitener": _triangle(dense.T)}
    if decider := learner.trained_head():
        assert isinstance(decider.head, ReplayHead)
        metadata["head_labels"] = decider.labels
        arrays |= {f"head.{key}": value for key, value in decider.head.arrays.items()}
        arrays["anchors"] = decider.anchors.means
    return metadata, arrays


def encode_change(change: Change) -> bytes:
    """The history's file for one change."""
    metadata = {
        one.name: getattr(change, one.name) for one in fields(change) if one.name != "content"
    }
    metadata["recipe"] = change.recipe and asdict(change.recipe)
    metadata["pieces"] = [sorted(piece.parts) for piece in change.pieces]
    arrays = stacked([piece.holding.summary for piece in change.pieces])
    arrays |= _record_arrays([piece.holding.record for piece in change.pieces])
    arrays["content"] = np.frombuffer(change.content, np.uint8)
    return b"".join(envelope.sealed(metadata, arrays)[1])


def decode_change(file: IO[bytes], in_full: bool) -> Change:
    """The inverse of `encode_change`. Only `in_full` gives what takes the change back."""
    metadata = envelope.read_metadata(file)
    given = {key: value for key, value in metadata.items() if key not in ("checksum", "pieces")}
    given |= {side: [Part(*row) for row in metadata[side]] for side in ("before", "after")}
    given["recipe"] = given["recipe"] and Recipe(**given["recipe"])
    change = Change(**given)
    if not in_full:
        return change
    arrays = envelope.read_arrays(file, metadata)
    summaries = unstacked(arrays)
    holdings = map(Holding, summaries, _records([one.count for one in summaries], arrays))
    pieces = list(map(Piece, map(frozenset, metadata["pieces"]), holdings))
    return replace(change, pieces=pieces, content=arrays["content"].tobytes())


def encode_photos(photos: Photos, key: int) -> bytes:
    """The history's file of fingerprints, each multiplied by an odd 64-bit key."""
    keyed = photos.pairs * np.array([key, 1], np.uint64)
    return b"".join(envelope.sealed({"key": key}, {"photos": keyed})[1])


def decode_photos(file: IO[bytes]) -> Photos:
    """The inverse of `encode_photos`."""
    metadata = envelope.read_metadata(file)
    keyed = envelope.read_arrays(file, metadata)["photos"]
    return Photos(keyed * np.array([pow(metadata["key"], -1, 2**64), 1], np.uint64))


def _from_version_1(metadata: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Version 1 hashed each lesson's images, counted no scenes and measured no margins.

    Ids are derived from its log, so that copies of one model agree on them. The hash of a single
    image would identify it, and is left out.
    """
    parts, times = [], Counter[str]()
    for lesson in metadata["lessons"]:
        ids = []
        for label, count in lesson["classes"].items():
            mark = json.dumps(
                [lesson["time"], count, lesson["digests"][label] if count > 1 else label]
            )
            times[mark] += 1
            ids.append(_derived(f"{mark}{times[mark]}", PART_DIGITS))
        name = _derived("".join(ids), CHANGE_DIGITS)
        listed = zip(ids, lesson["classes"].items(), strict=True)
        parts += [
            Part(one, name, lesson["time"], label, count, {}) for one, (label, count) in listed
        ]
    kept = {key: value for key, value in metadata.items() if key != "lessons"}
    if kept["backbone"]:  # a folder's path is dropped
        kept["backbone"] = BackboneSpec.from_dict(kept["backbone"]).to_dict()
    if arrays:
        scenes = np.array(list(metadata["classes"].values()), float)
        evidence = [np.pad(row, (0, MARGIN_SUMS)) for row in arrays["evidence"]]
        arrays = arrays | {"scenes": scenes, "evidence": np.array(evidence)}
    return kept | {
        "id": metadata["checksum"][:8],
        "history": [],
        "parts": parts,
        "marks": {},
    }, arrays


def _derived(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _header(metadata: dict[str, Any], version: int, versions: list[str]) -> Header:
    recipe = Recipe(*(metadata[key] for key in ("generator", "head", "settings", "seed")))
    changes = [Listing(*row) for row in metadata["history"]]
    adapted = bool((metadata["backbone"] or {}).get("adaptation"))
    return Header(metadata["checksum"], version, metadata["id"], changes, versions, recipe, adapted)


def _log_fields(parts: Parts) -> tuple[dict[str, Any], Arrays]:
    return {"log_labels": parts.labels, "mistaken": parts.mistaken}, {"log": parts.table}


def _records(counts: list[int], arrays: Arrays) -> list[Record]:
    evidence = map(Evidence.from_row, arrays["evidence"])
    return list(
        map(Record, counts, arrays["scenes"].tolist(), arrays["lengths"].tolist(), evidence)
    )


def _record_arrays(records: Sequence[Record]) -> Arrays:
    return {
        "scenes": np.array([record.scenes for record in records], float),
        "lengths": np.array([record.length for record in records], float),
        "evidence": np.array([record.evidence.row for record in records]),
    }


def _triangle(matrix: Array) -> Array:
    """The lower triangle, row after row."""
    return np.concatenate([row[: number + 1] for number, row in enumerate(matrix)])


def _square(triangle: Array) -> Array:
    width = math.isqrt(2 * len(triangle))
    matrix = np.zeros((width, width), np.float32)
    matrix[np.tri(width, dtype=bool)] = triangle
    return matrix


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _is_finite(array: Array) -> bool:
    if array.dtype == np.float16:  # NumPy is slow to test these, but not their bits
        bits = array.view(np.int16), array.view(np.uint16)
        return bool(bits[0].max(initial=0) < 0x7C00 and bits[1].max(initial=0) < 0xFC00)
    return bool(np.isfinite(array).all())


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    try:
        yield
    except SettingsError:
        raise
    except envelope.ForeignError as error:
        raise ModelFileError(
            f"{path} is not an igre model, or its header is damaged. "
            "Check the path; MODEL comes before the data."
        ) from error
    except envelope.DAMAGE as error:
        raise ModelFileError(
            f"The model {path} is damaged or truncated. Restore it from a backup."
        ) from error
