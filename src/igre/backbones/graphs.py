"""Keeping a backbone's ONNX graphs in the cache.

Beside each graph is a note with the checksums of its files or, if the backbone can have no such
graph, the reason. A graph that does not match its note is made again from the weights.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from igre.backbones import retention, store
from igre.backbones.adaptation import changed_weights
from igre.backbones.cache import checksum, folder_of, lock_of, read_note, write_note, writing
from igre.backbones.spec import BackboneSpec
from igre.errors import BackboneError
from igre.system.extras import require
from igre.types import Progress

if TYPE_CHECKING:
    import onnx

# "int8" quantises what runs faster that way; "small" also quantises convolutions, for export.
_QUANTISED = {"int8": ["MatMul"], "small": ["MatMul", "Conv"]}
_EDITION = 2
"""Raising this makes every cached graph and verdict anew."""


class NoGraphError(BackboneError):
    """The backbone has no graph of the kind asked for. The message is the reason."""


def graph(spec: BackboneSpec, kind: str, progress: Progress) -> Path:
    """The "float32", "int8" or "small" graph, checked for damage."""
    name = f"{retention.prefix_of(spec)}{kind}{'.layers' if spec.early_blocks else ''}.onnx"
    path = folder_of(spec) / name
    if not _is_ready(path):
        with lock_of(path.parent, kind):
            if not _is_ready(path):
                _make(spec, kind, path, progress)
    if spec.adaptation:
        with suppress(OSError):  # a cache that is complete may be read-only
            os.utime(note_of(path))
    retention.sweep()
    return path


def note_of(path: Path) -> Path:
    """The note that vouches for a graph."""
    return path.with_suffix(".json")


def files_of(path: Path) -> list[Path]:
    """A graph and, if it keeps its matrices apart, their file."""
    return [one for one in (path, _tensors_of(path)) if one.exists()]


def built_in_graph(spec: BackboneSpec, int8: bool, progress: Progress) -> "onnx.ModelProto":
    """The graph of a built-in backbone, fresh from its weights."""
    from safetensors.numpy import load_file

    from igre.backbones.dinov2 import write_graph  # onnx is slow to import
    from igre.backbones.nodes import CarefulInt8, Graph, PlainInt8

    assert spec.built_in and spec.size and spec.mean and spec.std
    weights = load_file(store.weights_of(spec, progress))
    weights |= dict(changed_weights(weights, spec.changes or {}))
    rounded = CarefulInt8 if spec.early_blocks else PlainInt8  # which is the default of 0.1.0
    empty = rounded() if int8 else Graph()
    return write_graph(empty, weights, spec.size, spec.mean, spec.std, spec.early_blocks)


def _is_ready(path: Path) -> bool:
    note = read_note(note_of(path))
    if note.get("edition") != _EDITION:
        return False
    if "verdict" in note:
        raise NoGraphError(note["verdict"])
    return path.exists() and all(note.get(key) == x for key, x in _checksums(path).items())


def _checksums(path: Path) -> dict[str, str | None]:
    return {"checksum": checksum(path), "tensors": checksum(_tensors_of(path))}


def _tensors_of(path: Path) -> Path:
    return path.with_suffix(".tensors")


def _move_tensors(model: "onnx.ModelProto", path: Path) -> None:
    """Move the layers' matrices to a file, from which a session opens in half the time.

    ONNX Runtime copies these as it opens. Any other tensor it would go on reading from the file.
    """
    from onnx.external_data_helper import set_external_data

    matrices = {x.input[1] for x in model.graph.node if x.op_type in ("Gemm", "MatMulInteger")}
    with writing(path) as temporary, temporary.open("wb") as file:
        for tensor in model.graph.initializer:
            if tensor.name in matrices:
                content = tensor.raw_data
                set_external_data(tensor, path.name, file.tell(), len(content))
                tensor.ClearField("raw_data")
                file.write(content)


def _make(spec: BackboneSpec, kind: str, path: Path, progress: Progress) -> None:
    if not spec.built_in:
        require("torch", f"Preparing the backbone {spec.name}")
    source = None if spec.built_in or kind == "float32" else graph(spec, "float32", progress)
    stage = f"Preparing the backbone in {kind} (once)"
    progress(stage, 0, 0)
    with writing(path) as temporary:
        if spec.built_in:
            model = built_in_graph(spec, kind != "float32", progress)
            _move_tensors(model, _tensors_of(path))
            temporary.write_bytes(model.SerializeToString())
        elif verdict := _convert(spec, kind, source, temporary, progress):
            write_note(note_of(path), {"edition": _EDITION, "verdict": verdict})
            raise NoGraphError(verdict)
    write_note(note_of(path), {"edition": _EDITION, **_checksums(path)})
    progress(stage, 1, 1)


def _convert(
    spec: BackboneSpec, kind: str, source: Path | None, path: Path, progress: Progress
) -> str | None:
    """Write a graph with PyTorch's help, or return the verdict that it cannot be done.

    A failure that says nothing of the backbone, such as a full disk, is raised instead.
    """
    from igre.backbones.torch import conversion
    from igre.backbones.torch.network import Network

    try:
        if source:
            return conversion.write_int8(spec, source, path, _QUANTISED[kind])
        network = Network(spec, store.config_of(spec, progress), store.weights_of(spec, progress))
        return conversion.write_float32(spec, network, path)
    except (BackboneError, OSError, MemoryError):
        raise
    except Exception as error:  # the converters fail in as many ways as there are architectures
        raise NoGraphError(f"converting it failed with {type(error).__name__}") from error
