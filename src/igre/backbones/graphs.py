"""Keeping a backbone's ONNX graphs in the cache."""

from pathlib import Path

from igre.backbones.spec import BackboneSpec
from igre.backbones.store import folder_of, lock_of
from igre.errors import BackboneError
from igre.system.files import replacing
from igre.types import Progress

# "int8" quantises what runs faster that way; "small" also quantises convolutions, for export.
_QUANTISED = {"int8": ["MatMul"], "small": ["MatMul", "Conv"]}


class NoGraphError(BackboneError):
    """The backbone has no graph of the kind asked for. The message is the reason."""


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
    from igre.backbones.torch.conversion import write_float32, write_int8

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
