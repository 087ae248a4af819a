"""The model file's format: every key, and the checksum (docs/model-file.md)."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from igre.backbones.spec import BackboneSpec
from igre.errors import ModelFileError, SettingsError
from igre.generators.protocol import Generator
from igre.heads.confidence import Anchors, Evidence
from igre.heads.decider import Decider
from igre.heads.replay import ReplayHead
from igre.learning.learner import Learner, Record
from igre.learning.recipe import Recipe
from igre.learning.scaling import Scaling
from igre.storage.locking import history_folder
from igre.storage.log import Entry
from igre.storage.model import Model, apply
from igre.types import Arrays

FORMAT_VERSION = 1
HISTORY_LENGTH = 10
MAX_HEADER_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Stored:
    """The contents of a model file."""

    metadata: dict[str, Any]
    arrays: Arrays

    @property
    def checksum(self) -> str:
        """What identifies this version of the model."""
        return str(self.metadata["checksum"])

    @property
    def history(self) -> list[str]:
        """The checksums of the earlier versions, newest first."""
        return list(self.metadata["history"])


def read(path: Path) -> Stored:
    """Read and verify a model file. It takes no lock, since files are only ever replaced whole."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        remedy = _restoring(path) or "Check the path; `igre learn` creates one."
        raise ModelFileError(f"The model {path} {problem}. {remedy}")
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = file.read(size if size <= MAX_HEADER_BYTES else 64)
            if b'"igre"' not in header:
                raise ModelFileError(
                    f"{path} is not an igre model, or its header is damaged. "
                    + (_restoring(path) or "Check the path; MODEL comes before the data.")
                )
            file.seek(0)
            content = file.read() if size <= MAX_HEADER_BYTES else b""
        metadata = json.loads(json.loads(header)["__metadata__"]["igre"])
        if metadata["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {metadata['format_version']}, and this igre reads "
                f"versions up to {FORMAT_VERSION}. Upgrade igre to open it."
            )
        stored = Stored(metadata, safetensors.numpy.load(content))
        if stored.checksum != _checksum(metadata, stored.arrays):
            raise ValueError("its checksum does not match")
        if not all(re.fullmatch("[0-9a-f]{64}", name) for name in metadata["history"]):
            raise ValueError("its history is malformed")
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
    ) as error:
        raise damaged(path, error) from error
    return stored


def restore(model: Model, path: Path, stored: Stored, custom: Generator | None) -> None:
    """Give a model the contents of a file. `custom` is the user's own generator."""
    metadata, arrays = stored.metadata, stored.arrays

    def part(prefix: str) -> Arrays:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    try:
        recipe = Recipe(*(metadata[key] for key in ("generator", "head", "settings", "seed")))
        learner = Learner(recipe, custom, model.learner.device)
        learner.scaling = metadata["scaling"] and Scaling(**metadata["scaling"])
        learner.lessons_taught = metadata["lessons_taught"]
        learner.generator.restore(metadata["generator_labels"], part("generator."))
        counts = metadata["classes"]
        evidence = map(Evidence.from_row, arrays["evidence"])
        records = map(Record, counts.values(), arrays["lengths"].tolist(), evidence)
        learner.records = dict(zip(counts, records, strict=True))
        if labels := metadata.get("head_labels"):
            anchors = Anchors(arrays["anchors"], [counts[label] for label in labels])
            learner.built = Decider(labels, ReplayHead(part("head.")), anchors)
        spec = metadata["backbone"] and BackboneSpec.from_dict(metadata["backbone"])
        apply(model, learner, [Entry(**lesson) for lesson in metadata["lessons"]], spec)
        model.attribute_names = metadata["attribute_names"]
    except SettingsError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from error


def learner_fields(learner: Learner) -> tuple[dict[str, Any], Arrays]:
    """A learner as JSON and arrays."""
    records = learner.records.values()
    metadata = asdict(learner.recipe) | {
        "scaling": learner.scaling and asdict(learner.scaling),
        "classes": learner.counts,
        "generator_labels": learner.generator.labels,
        "lessons_taught": learner.lessons_taught,
    }
    arrays = {f"generator.{key}": value for key, value in learner.generator.state().items()}
    arrays["lengths"] = np.array([record.length for record in records])
    arrays["evidence"] = np.array([record.evidence.to_row() for record in records])
    if decider := learner.trained_head():
        assert isinstance(decider.head, ReplayHead)
        metadata["head_labels"] = decider.labels
        arrays |= {f"head.{key}": value for key, value in decider.head.arrays.items()}
        arrays["anchors"] = decider.anchors.means
    return metadata, arrays


def stored_as(model: Model, history: list[str]) -> Stored:
    """What the file of a model with these earlier versions holds."""
    metadata, arrays = learner_fields(model.learner)
    metadata |= {
        "backbone": model.backbone.recorded and model.backbone.recorded.to_dict(),
        "attribute_names": model.attribute_names,
        "lessons": [vars(lesson) for lesson in model.lessons],
        "format_version": FORMAT_VERSION,
        "history": history[:HISTORY_LENGTH],
    }
    # safetensors writes an array's memory as it lies, which scrambles a transposed one.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return Stored(metadata | {"checksum": _checksum(metadata, arrays)}, arrays)


def encode(stored: Stored, path: Path) -> bytes:
    """The bytes of the file."""
    if bad := [name for name, array in stored.arrays.items() if not np.isfinite(array).all()]:
        raise ModelFileError(
            f"Refusing to save non-finite numbers in {bad[0]}; {path} is unchanged."
        )
    text = json.dumps(stored.metadata, separators=(",", ":"))
    content = safetensors.numpy.save(stored.arrays, {"igre": text})
    if int.from_bytes(content[:8], "little") > MAX_HEADER_BYTES:
        raise ModelFileError(
            f"The names and the log of lessons are too large; {path} is unchanged."
        )
    return content


def damaged(path: Path, cause: Exception) -> ModelFileError:
    """The error for a model file whose contents cannot be trusted."""
    return ModelFileError(
        f"The model {path} is damaged or truncated ({cause}). Restore it from a backup, or copy "
        f"an earlier version from {history_folder(path)} if that exists."
    )


def _restoring(path: Path) -> str | None:
    """How to get a lost model back, if it has earlier versions."""
    if not any((folder := history_folder(path)).glob("*.igre")):
        return None
    return f"Earlier versions of it are in {folder}: copy the newest back."


def _checksum(metadata: dict[str, Any], arrays: Arrays) -> str:
    fields = {key: value for key, value in metadata.items() if key != "checksum"}
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    text = json.dumps([fields, layout], sort_keys=True, separators=(",", ":"))
    hasher = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        hasher.update(arrays[name].reshape(-1).data)
    return hasher.hexdigest()
