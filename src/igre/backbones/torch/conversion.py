"""Turning a backbone into ONNX graphs for one image at a time, in float32 and int8."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sklearn.datasets import load_sample_images

from igre.backbones.nodes import OPSET
from igre.backbones.onnx_runner import OnnxRunner
from igre.backbones.spec import BackboneSpec
from igre.backbones.torch.network import Network
from igre.data.images import read_pixels
from igre.types import Array

# The least mean cosine to the float32 embeddings of the probe pictures that a graph must reach.
EXPORT_COSINE, INT8_COSINE = 0.9999, 0.99


def write_float32(spec: BackboneSpec, network: Network, path: Path) -> str | None:
    """Export the backbone. Returns the reason if its architecture does not allow that."""
    probes = _probes(spec)[:2]
    batch = torch.from_numpy(np.stack(probes))
    try:
        with _quiet():
            program = torch.onnx.export(
                network,
                (batch[:1],),
                input_names=["pixels"],
                output_names=["embedding"],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        _raise_passing_cause(error)
        return type(error).__name__
    assert program is not None
    path.write_bytes(program.model_proto.SerializeToString())
    cosine = _cosine(OnnxRunner(lambda: path)(probes), network(batch).numpy())
    return None if cosine >= EXPORT_COSINE else "the exported graph gives other embeddings"


def write_int8(spec: BackboneSpec, source: Path, path: Path, operators: list[str]) -> str | None:
    """Quantise the weights of `operators`. Returns the reason if that is not safe."""
    model = onnx.load(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    if not any(node.op_type in operators and node.input[1] in weights for node in model.graph.node):
        return "it has no layers that run faster in int8"
    del model.graph.value_info[:]  # the quantiser infers shapes anew, and trips over these
    with _quiet(), tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, plain := Path(scratch) / "float32.onnx")
        # 7-bit weights, since full-range products saturate on processors without VNNI.
        quantize_dynamic(
            plain,
            path,
            op_types_to_quantize=operators,
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
    probes = _probes(spec)
    cosine = _cosine(OnnxRunner(lambda: path)(probes), OnnxRunner(lambda: source)(probes))
    return None if cosine >= INT8_COSINE else f"int8 changes its embeddings (cosine {cosine:.3f})"


def _raise_passing_cause(error: BaseException) -> None:
    """The exporter wraps every failure, also one that is the machine's and not the backbone's."""
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, OSError | MemoryError | ImportError):
            raise cause from None


def _probes(spec: BackboneSpec) -> list[Array]:
    """Views of the two photos that come with scikit-learn."""
    photos = load_sample_images().images
    views = [view for photo in photos for view in (photo, photo[:, :320], photo[150:, 250:])]
    return [read_pixels(view, spec.size or 0) for view in views]


def _cosine(first: Array, second: Array) -> float:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(np.mean((first * second).sum(axis=1) / lengths))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hold back the exporter's and the quantiser's advice, which is meant for their developers."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)
