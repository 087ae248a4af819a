"""Writing DINOv2's ONNX graph straight from its weights, with no PyTorch."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from igre.types import Array

OPSET = 20  # the first with GELU as one operator
IR_VERSION = 9
HEAD_WIDTH, EPSILON = 64, 1e-6

Layer: TypeAlias = tuple[Array, Array]
"""A weight and a bias."""


def write_graph(
    weights: Mapping[str, Array],
    size: int,
    mean: Sequence[float],
    std: Sequence[float],
    early_blocks: Collection[int] = (),
    int8: bool = False,
) -> onnx.ModelProto:
    """The graph from uint8 `pixels` (1, size, size, 3) to `embedding` (1, d).

    `weights` has timm's names. The embedding is the class token. With `early_blocks`, counted from
    1, the mean patch token after each of them follows it, and every part has length 1. With `int8`,
    the blocks multiply in integers.
    """
    graph = _Transformer(weights, int8)
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    last_norm = graph.layer("norm")
    tokens = graph.patches(size, mean, std)
    early = []
    for index in range(depth):
        tokens = graph.block(tokens, f"blocks.{index}", class_only=index == depth - 1)
        if index + 1 in early_blocks:
            patches = graph.rows(graph.norm(tokens, last_norm), 1, 2**31 - 1)
            early.append(graph.add("ReduceMean", patches, _integers(0)))
    parts = [graph.norm(tokens, last_norm), *early]
    if early:
        parts = [graph.add("Div", part, graph.add("ReduceL2", part)) for part in parts]
    whole = graph.model.graph
    whole.node.append(helper.make_node("Concat", parts, ["embedding"], axis=1))
    whole.input.append(
        helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, size, size, 3])
    )
    width = len(parts) * len(last_norm[0])
    whole.output.append(helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [1, width]))
    return graph.model


class _Graph:
    """An ONNX model that grows by a node at a time. A value is known by its name."""

    def __init__(self) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "dinov2", [], []),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        return self.add_several(operator, 1, *inputs, **attributes)[0]

    def add_several(
        self, operator: str, outputs: int, *inputs: str | Array, **attributes: Any
    ) -> list[str]:
        nodes = self.model.graph.node
        names = [f"{operator}_{len(nodes)}_{index}" for index in range(outputs)]
        given = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def constant(self, values: Array) -> str:
        tensors = self.model.graph.initializer
        name = f"constant_{len(tensors)}"
        tensors.append(numpy_helper.from_array(values, name))
        return name

    def reshape(self, value: str, *shape: int) -> str:
        return self.add("Reshape", value, _integers(*shape))

    def rows(self, value: str, start: int, stop: int) -> str:
        return self.add("Slice", value, _integers(start), _integers(stop))


class _Transformer(_Graph):
    """The parts of a vision transformer. Tokens have the shape (count, width)."""

    def __init__(self, weights: Mapping[str, Array], int8: bool) -> None:
        super().__init__()
        self.weights, self.int8 = weights, int8

    def layer(self, name: str) -> Layer:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def patches(self, size: int, mean: Sequence[float], std: Sequence[float]) -> str:
        kernel, bias = self.layer("patch_embed.proj")
        side = kernel.shape[-1]
        grid = size // side
        pixels = self.reshape("pixels", grid, side, grid, side * 3)
        pixels = self.reshape(self.add("Transpose", pixels, perm=[0, 2, 1, 3]), grid**2, -1)
        pixels = self.add("Cast", pixels, to=TensorProto.FLOAT)
        pixels = self.add("Sub", pixels, 255 * np.tile(np.array(mean, np.float32), side**2))
        kernel = kernel.transpose(0, 2, 3, 1) / (255 * np.array(std, np.float32))
        tokens = self.add("Gemm", pixels, kernel.reshape(len(bias), -1), bias, transB=1)
        positions = self.weights["pos_embed"][0]
        tokens = self.add("Add", tokens, _resized(positions[1:], grid))
        return self.add("Concat", self.weights["cls_token"][0] + positions[:1], tokens, axis=0)

    def block(self, tokens: str, name: str, class_only: bool) -> str:
        """With `class_only`, the patch tokens are attended to but not worked on."""
        mixed = self.attention(tokens, name, class_only)
        tokens = self.rows(tokens, 0, 1) if class_only else tokens
        projection = self.scaled(f"{name}.attn.proj", f"{name}.ls1")
        tokens = self.add("Add", tokens, self.linear(mixed, name, projection))
        return self.add("Add", tokens, self.perceptron(tokens, name))

    def attention(self, tokens: str, name: str, class_only: bool) -> str:
        norm, layer = _balanced(self.layer(f"{name}.norm1"), self.layer(f"{name}.attn.qkv"))
        normed = self.norm(tokens, norm)
        weights, biases = (np.split(one, 3) for one in layer)

        def heads(source: str, part: int, order: list[int], scale: float = 1) -> str:
            third = scale * weights[part], scale * biases[part]
            split = self.reshape(self.linear(source, name, third), 0, -1, HEAD_WIDTH)
            return self.add("Transpose", split, perm=order)

        asking = self.rows(normed, 0, 1) if class_only else normed
        queries = heads(asking, 0, [1, 0, 2], HEAD_WIDTH**-0.5)
        shares = self.add("Softmax", self.add("MatMul", queries, heads(normed, 1, [1, 2, 0])))
        mixed = self.add("MatMul", shares, heads(normed, 2, [1, 0, 2]))
        return self.reshape(self.add("Transpose", mixed, perm=[1, 0, 2]), 0, -1)

    def perceptron(self, tokens: str, name: str) -> str:
        norm, layer = _balanced(self.layer(f"{name}.norm2"), self.layer(f"{name}.mlp.fc1"))
        hidden = self.add("Gelu", self.linear(self.norm(tokens, norm), name, layer))
        weight, bias = self.scaled(f"{name}.mlp.fc2", f"{name}.ls2")
        if not self.int8:
            return self.linear(hidden, name, (weight, bias))
        # A few tokens are huge here. Each gets a scale of its own, or the rest would round to 0.
        peaks = self.add("ReduceMax", hidden, _integers(1))
        peaks = self.add("Max", peaks, np.ones(1, np.float32))
        even = self.add("Mul", hidden, self.add("Reciprocal", peaks))
        product = self.rounded_product(even, name, weight)
        return self.add("Add", self.add("Mul", product, peaks), bias)

    def norm(self, tokens: str, layer: Layer) -> str:
        return self.add("LayerNormalization", tokens, *layer, epsilon=EPSILON)

    def scaled(self, name: str, layer_scale: str) -> Layer:
        """A layer with the LayerScale that follows it folded in."""
        weight, bias = self.layer(name)
        gamma = self.weights[f"{layer_scale}.gamma"]
        return gamma[:, None] * weight, gamma * bias

    def linear(self, tokens: str, block: str, layer: Layer) -> str:
        if self.int8:
            return self.add("Add", self.rounded_product(tokens, block, layer[0]), layer[1])
        return self.add("Gemm", tokens, *layer, transB=1)

    def rounded_product(self, tokens: str, block: str, weight: Array) -> str:
        """`tokens @ weight.T` in integers, as the nodes that ONNX Runtime fuses into one.

        In the first block, the patches of a plain background differ by less than a step. So there,
        what the rounding lost is multiplied too.
        """
        whole, steps = _rounded(weight)
        matrix, zeros = self.constant(whole.T), np.zeros(len(steps), np.int8)

        def product(rounded: str, step: str, zero: str) -> str:
            result = self.add("MatMulInteger", rounded, matrix, zero, zeros)
            result = self.add("Cast", result, to=TensorProto.FLOAT)
            return self.add("Mul", result, self.add("Mul", step, steps))

        coarse = self.add_several("DynamicQuantizeLinear", 3, tokens)
        if block != "blocks.0":
            return product(*coarse)
        lost = self.add("Sub", tokens, self.add("DequantizeLinear", *coarse))
        fine = self.add_several("DynamicQuantizeLinear", 3, lost)
        return self.add("Add", product(*coarse), product(*fine))


def _rounded(weight: Array) -> tuple[Array, Array]:
    """A weight in int8, and the step of each row.

    Without VNNI, a processor adds the products of two neighbours in 16 bits. They cannot overflow
    if the two weights come to 128 at most.
    """
    pairs = weight[:, ::2] + weight[:, 1::2]
    largest = np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1))
    steps = np.maximum(largest, 1e-30) / 127
    return np.rint(weight / steps[:, None]).astype(np.int8), steps


def _balanced(norm: Layer, linear: Layer) -> tuple[Layer, Layer]:
    """A LayerNorm and the layer after it, rewritten so that both round better.

    They compute the same. Each channel's size is shared evenly between the activations and the
    weights, as in SmoothQuant (Xiao et al., 2023), and the norm's shift moves into the bias.
    """
    (gain, shift), (weight, bias) = norm, linear
    share = np.sqrt((np.abs(gain) + 1e-8) / (np.linalg.norm(weight, axis=0) + 1e-8))
    return (gain / share, np.zeros_like(shift)), (weight * share, bias + weight @ shift)


def _resized(positions: Array, grid: int) -> Array:
    """The square grid of positions at another size. Pillow's bicubic filter equals timm's."""
    old = round(len(positions) ** 0.5)
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    mix = np.asarray(identity.resize((old, grid), Image.Resampling.BICUBIC))
    resized = mix @ (mix @ positions.reshape(old, -1)).reshape(grid, old, -1)
    return np.asarray(resized.reshape(grid**2, -1))


def _integers(*values: int) -> Array:
    return np.array(values, np.int64)
