"""The backbone's graph for an exported file."""

import contextlib

import numpy as np
import onnx
from onnx import helper, numpy_helper

from igre.backbones.graphs import NoGraphError, built_in_graph, graph
from igre.backbones.spec import BackboneSpec
from igre.errors import BackboneError
from igre.types import Progress

_SMALL_ENOUGH = 0.4  # of the float32 graph's size


def backbone_graph(spec: BackboneSpec, precision: str, progress: Progress) -> onnx.ModelProto:
    """For int8, the graph that `predict` runs, unless its convolutions leave it large."""
    if spec.built_in and precision == "int8":
        return onnx.load(graph(spec, precision, progress))
    if spec.built_in:  # as large as the weights and quick to write, so not worth caching for this
        return built_in_graph(spec, int8=False, progress=progress)
    try:
        full = graph(spec, "float32", progress)
    except NoGraphError as error:
        raise BackboneError(
            f"The backbone {spec.name} cannot be exported to ONNX ({error}). "
            "Teach a model with another backbone, or use `igre serve`."
        ) from error
    if precision == "float32":
        return onnx.load(full)
    for kind in ("int8", "small"):
        with contextlib.suppress(NoGraphError):
            path = graph(spec, kind, progress)
            if path.stat().st_size <= _SMALL_ENOUGH * full.stat().st_size:
                return onnx.load(path)
    model = onnx.load(full)
    _pack_weights(model.graph)
    return model


def _pack_weights(network: onnx.GraphProto) -> None:
    """Store the weights in int8, with a scale for each output channel, but compute in float32.

    This is for networks that int8 arithmetic harms, which it does by rounding the activations.
    """
    channel_axes = {
        node.input[1]: -1 if node.op_type == "MatMul" else 0
        for node in network.node
        if node.op_type in ("Conv", "Gemm", "MatMul")
    }
    for tensor in [one for one in network.initializer if one.name in channel_axes]:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        others = np.delete(np.arange(weights.ndim), channel_axes[name]).tolist()
        scales = np.maximum(np.abs(weights).max(axis=tuple(others), keepdims=True), 1e-30) / 127
        packed = np.rint(weights / scales).astype(np.int8)
        tensor.CopyFrom(numpy_helper.from_array(packed, f"{name}/int8"))
        network.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        # Unlike DequantizeLinear, these two are folded into a constant when the file is loaded.
        cast = helper.make_node("Cast", [tensor.name], [f"{name}/steps"], to=onnx.TensorProto.FLOAT)
        network.node.insert(0, helper.make_node("Mul", [*cast.output, f"{name}/scales"], [name]))
        network.node.insert(0, cast)
