"""Writing DINOv2's ONNX graph straight from its weights, with no PyTorch."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image

from igre.backbones.nodes import Graph, Layer, integers
from igre.types import Array

HEAD_WIDTH, EPSILON = 64, 1e-6


def write_graph(
    graph: Graph,
    weights: Mapping[str, Array],
    size: int,
    mean: Sequence[float],
    std: Sequence[float],
    early_blocks: Collection[int] = (),
) -> onnx.ModelProto:
    """Fill an empty graph, from uint8 `pixels` (1, size, size, 3) to `embedding` (1, d).

    `weights` has timm's names. The embedding is the class token. With `early_blocks`, counted from
    1, the mean patch token after each of them follows it, and every part has length 1.
    """
    network = _Transformer(graph, weights)
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    last_norm = network.layer("norm")
    tokens = network.patches(size, mean, std)
    early = []
    for index in range(depth):
        tokens = network.block(tokens, index, class_only=index == depth - 1)
        if index + 1 in early_blocks:
            patches = graph.rows(network.norm(tokens, last_norm), 1, 2**31 - 1)
            early.append(graph.add("ReduceMean", patches, integers(0)))
    parts = [network.norm(tokens, last_norm), *early]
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


class _Transformer:
    """The parts of a vision transformer. Tokens have the shape (count, width)."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array]) -> None:
        self.graph, self.weights = graph, weights
        self.add, self.reshape = graph.add, graph.reshape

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

    def block(self, tokens: str, index: int, class_only: bool) -> str:
        """With `class_only`, the patch tokens are attended to but not worked on."""
        mixed = self.attention(tokens, index, class_only)
        tokens = self.graph.rows(tokens, 0, 1) if class_only else tokens
        projection = self.scaled(index, "attn.proj", "ls1")
        tokens = self.add("Add", tokens, self.graph.linear(mixed, projection, index))
        normed, first = self.normed(tokens, index, "norm2", "mlp.fc1")
        hidden = self.add("Gelu", self.graph.linear(normed, first, index))
        second = self.scaled(index, "mlp.fc2", "ls2")
        return self.add("Add", tokens, self.graph.after_gelu(hidden, second, index))

    def attention(self, tokens: str, index: int, class_only: bool) -> str:
        normed, layer = self.normed(tokens, index, "norm1", "attn.qkv")
        weights, biases = (np.split(one, 3) for one in layer)

        def heads(source: str, part: int, order: list[int], scale: float = 1) -> str:
            third = scale * weights[part], scale * biases[part]
            split = self.reshape(self.graph.linear(source, third, index), 0, -1, HEAD_WIDTH)
            return self.add("Transpose", split, perm=order)

        asking = self.graph.rows(normed, 0, 1) if class_only else normed
        queries = heads(asking, 0, [1, 0, 2], HEAD_WIDTH**-0.5)
        shares = self.add("Softmax", self.add("MatMul", queries, heads(normed, 1, [1, 2, 0])))
        mixed = self.add("MatMul", shares, heads(normed, 2, [1, 0, 2]))
        return self.reshape(self.add("Transpose", mixed, perm=[1, 0, 2]), 0, -1)

    def norm(self, tokens: str, layer: Layer) -> str:
        return self.add("LayerNormalization", tokens, *layer, epsilon=EPSILON)

    def normed(self, tokens: str, index: int, *names: str) -> tuple[str, Layer]:
        """The tokens after a block's LayerNorm, and the layer that is to follow."""
        norm, layer = self.graph.balanced(*(self.layer(f"blocks.{index}.{x}") for x in names))
        return self.norm(tokens, norm), layer

    def scaled(self, index: int, name: str, layer_scale: str) -> Layer:
        """A block's layer, with the LayerScale that follows it folded in."""
        weight, bias = self.layer(f"blocks.{index}.{name}")
        gamma = self.weights[f"blocks.{index}.{layer_scale}.gamma"]
        return gamma[:, None] * weight, gamma * bias


def _resized(positions: Array, grid: int) -> Array:
    """The square grid of positions at another size. Pillow's bicubic filter equals timm's."""
    old = round(len(positions) ** 0.5)
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    mix = np.asarray(identity.resize((old, grid), Image.Resampling.BICUBIC))
    resized = mix @ (mix @ positions.reshape(old, -1)).reshape(grid, old, -1)
    return np.asarray(resized.reshape(grid**2, -1))
