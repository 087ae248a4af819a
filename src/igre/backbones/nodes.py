"""Building an ONNX graph, with its layers in float32 or in int8."""

from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from igre.types import Array

OPSET = 20  # the first with GELU as one operator
IR_VERSION = 9

Layer: TypeAlias = tuple[Array, Array]
"""A weight and a bias."""


class Graph:
    """An ONNX model in float32 that grows by a node at a time. A value is known by its name."""

    def __init__(self) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "dinov2", [], []),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node, and return its output."""
        return self._add_several(operator, 1, *inputs, **attributes)[0]

    def reshape(self, value: str, *shape: int) -> str:
        """A value in another shape."""
        return self.add("Reshape", value, integers(*shape))

    def rows(self, value: str, start: int, stop: int) -> str:
        """Some rows of a value."""
        return self.add("Slice", value, integers(start), integers(stop))

    def linear(self, tokens: str, layer: Layer, block: int) -> str:
        """A layer of a transformer's block, counted from 0."""
        return self.add("Gemm", tokens, *layer, transB=1)

    def after_gelu(self, tokens: str, layer: Layer, block: int) -> str:
        """The same, for tokens that are hardly ever negative."""
        return self.linear(tokens, layer, block)

    def balanced(self, norm: Layer, linear: Layer) -> tuple[Layer, Layer]:
        """A LayerNorm and the layer after it, or two that compute the same and round better."""
        return norm, linear

    def _add_several(
        self, operator: str, outputs: int, *inputs: str | Array, **attributes: Any
    ) -> list[str]:
        nodes = self.model.graph.node
        names = [f"{operator}_{len(nodes)}_{index}" for index in range(outputs)]
        given = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def _constant(self, values: Array) -> str:
        tensors = self.model.graph.initializer
        name = f"constant_{len(tensors)}"
        tensors.append(numpy_helper.from_array(values, name))
        return name


class PlainInt8(Graph):
    """Rounds as ONNX Runtime's own quantiser does. This may never change.

    Version 1 models were taught that way. Their classes hold its errors, which on a plain
    background are larger than the differences between classes.
    """

    def linear(self, tokens: str, layer: Layer, block: int) -> str:
        return self.add("Add", self._product(tokens, layer[0], twice=False), layer[1])

    def _steps(self, weight: Array) -> Array:
        return np.asarray(np.abs(weight).max(axis=1) / 64)

    def _product(self, tokens: str, weight: Array, twice: bool) -> str:
        """`tokens @ weight.T` in integers, as the nodes that ONNX Runtime fuses into one.

        With `twice`, what the rounding of the tokens lost is multiplied too.
        """
        steps = np.maximum(self._steps(weight), 1e-30)
        matrix = self._constant(np.rint(weight / steps[:, None]).astype(np.int8).T)

        def product(rounded: str, step: str, zero: str) -> str:
            whole = self.add("MatMulInteger", rounded, matrix, zero, np.zeros(len(steps), np.int8))
            result = self.add("Cast", whole, to=TensorProto.FLOAT)
            return self.add("Mul", result, self.add("Mul", step, steps))

        coarse = self._add_several("DynamicQuantizeLinear", 3, tokens)
        if not twice:
            return product(*coarse)
        lost = self.add("Sub", tokens, self.add("DequantizeLinear", *coarse))
        fine = self._add_several("DynamicQuantizeLinear", 3, lost)
        return self.add("Add", product(*coarse), product(*fine))


class CarefulInt8(PlainInt8):
    """Rounds so that the result stays close to that of float32."""

    def linear(self, tokens: str, layer: Layer, block: int) -> str:
        """In the first block, the patches of a plain background differ by less than a step."""
        return self.add("Add", self._product(tokens, layer[0], twice=block == 0), layer[1])

    def after_gelu(self, tokens: str, layer: Layer, block: int) -> str:
        """A few tokens are huge. Each gets a scale of its own, or the rest would round to 0."""
        peaks = self.add("Max", self.add("ReduceMax", tokens, integers(1)), np.ones(1, np.float32))
        even = self.add("Mul", tokens, self.add("Reciprocal", peaks))
        product = self._product(even, layer[0], twice=block == 0)
        return self.add("Add", self.add("Mul", product, peaks), layer[1])

    def balanced(self, norm: Layer, linear: Layer) -> tuple[Layer, Layer]:
        """Each channel's size is shared evenly between the activations and the weights.

        That is SmoothQuant (Xiao et al., 2023). The norm's shift moves into the bias.
        """
        (gain, shift), (weight, bias) = norm, linear
        share = np.sqrt((np.abs(gain) + 1e-8) / (np.linalg.norm(weight, axis=0) + 1e-8))
        return (gain / share, np.zeros_like(shift)), (weight * share, bias + weight @ shift)

    def _steps(self, weight: Array) -> Array:
        """Without VNNI, a processor adds the products of two neighbours in 16 bits.

        They cannot overflow if the two weights come to 128 at most.
        """
        pairs = weight[:, ::2] + weight[:, 1::2]
        return np.asarray(np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1)) / 127)


def integers(*values: int) -> Array:
    """A node's input of sizes, places or axes."""
    return np.array(values, np.int64)
