"""Running a backbone in ONNX Runtime, and keeping its graphs in the cache."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from igre.backbones.spec import BackboneSpec
from igre.backbones.store import folder_of, lock_of
from igre.errors import BackboneError
from igre.files import replacing
from igre.types import Array, Progress

# "int8" quantises what runs faster that way; "small" also quantises convolutions, for export.
_QUANTISED = {"int8": ["MatMul"], "small": ["MatMul", "Conv"]}


class NoGraphError(BackboneError):
    """The backbone has no graph of the kind asked for. The message is the reason."""


class OnnxRunner:
    """Embeds one image at a time on the calling thread, so that threads scale with the cores.

    Dynamic quantisation takes its scale from the whole input, so a batch would also make an
    image's embedding depend on its neighbours.
    """

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise BackboneError(f"The cached graph {path} does not load. Delete it.") from error

    def __call__(self, pixels: list[Array]) -> Array:
        """Embeddings of shape (len(pixels), d)."""
        return np.concatenate([self.session.run(None, {"pixels": one[None]})[0] for one in pixels])


@lru_cache(maxsize=2)
def shared_runner(path: Path) -> OnnxRunner:
    """One runner for a graph, however many models use it."""
    return OnnxRunner(path)


def graph(spec: BackboneSpec, kind: str, progress: Progress) -> Path:
    """The "float32", "int8" or "small" graph. It is made once, and a refusal is remembered."""
    path = folder_of(spec) / f"{kind}.onnx"
    refusal = path.with_suffix(".refused")
    if not path.exists() and not refusal.exists():
        source = None if kind == "float32" else graph(spec, "float32", progress)
        stage = f"Preparing the backbone in {kind} (once)"
        progress(stage, 0, 0)
        with lock_of(spec):
            if not path.exists() and not refusal.exists():
                _make(spec, kind, source, path, refusal)
        progress(stage, 1, 1)
    if not path.exists():
        raise NoGraphError(refusal.read_text())
    return path


def _make(spec: BackboneSpec, kind: str, source: Path | None, path: Path, refusal: Path) -> None:
    from igre.backbones.graphs import write_float32, write_int8

    for leftover in path.parent.glob(".*.tmp"):  # from a process that was killed
        leftover.unlink()
    try:
        with replacing(path) as temporary:
            if source is None:
                reason = write_float32(spec, temporary)
            else:
                reason = write_int8(spec, source, temporary, _QUANTISED[kind])
            if reason:
                raise NoGraphError(reason)
    except NoGraphError as error:
        with replacing(refusal) as temporary:
            temporary.write_text(str(error))
