"""A small backbone with random weights, for tests in which the backbone is not the point."""

import json
from unittest import mock

import numpy as np
from safetensors.numpy import save_file

from igre.backbones import dinov2, graphs, nodes, store
from igre.system.extras import installed
from igre.types import silent

SIZE, PATCH, DEPTH, WIDTH, HEADS = 32, 16, 2, 48, 3
ARCHITECTURE, ARGUMENTS = "vit_tiny_patch16_224", {"depth": DEPTH, "embed_dim": WIDTH}
MEAN = STD = [0.5] * 3


def write_tiny(folder):
    """Write the backbone's folder. Without PyTorch, put its graphs in the cache as well."""
    weights = from_timm() if installed("torch") else from_numpy()
    save_file(weights, folder / "model.safetensors")
    preprocessing = {"input_size": [3, SIZE, SIZE], "fixed_input_size": True, "num_classes": 0}
    config = {
        "architecture": ARCHITECTURE,
        "model_args": ARGUMENTS,
        "pretrained_cfg": preprocessing | {"mean": MEAN, "std": STD},
    }
    (folder / "config.json").write_text(json.dumps(config))
    if not installed("torch"):
        cache_graphs(folder, weights)
    return folder


def from_timm():
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(ARCHITECTURE, img_size=SIZE, num_classes=0, **ARGUMENTS)
    for block in network.blocks:  # as initialised, attention barely reaches the class token
        block.attn.proj.weight.data *= 20
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def from_numpy():
    """Weights of the same shapes and scales, with DINOv2's layer scales."""
    rng = np.random.default_rng(0)
    layers = {"patch_embed.proj": rng.normal(0, 0.02, (WIDTH, 3, PATCH, PATCH))}
    layers["norm"] = ones = np.ones(WIDTH)
    weights = {"cls_token": np.zeros((1, 1, WIDTH))}
    weights["pos_embed"] = rng.normal(0, 0.02, (1, 1 + (SIZE // PATCH) ** 2, WIDTH))
    for block in (f"blocks.{index}" for index in range(DEPTH)):
        weights |= {f"{block}.ls1.gamma": ones, f"{block}.ls2.gamma": ones}
        layers |= {
            f"{block}.norm1": ones,
            f"{block}.attn.qkv": rng.normal(0, 0.02, (3 * WIDTH, WIDTH)),
            f"{block}.attn.proj": rng.normal(0, 0.4, (WIDTH, WIDTH)),
            f"{block}.norm2": ones,
            f"{block}.mlp.fc1": rng.normal(0, 0.02, (4 * WIDTH, WIDTH)),
            f"{block}.mlp.fc2": rng.normal(0, 0.02, (WIDTH, 4 * WIDTH)),
        }
    for name, weight in layers.items():
        weights |= {f"{name}.weight": weight, f"{name}.bias": np.zeros(len(weight))}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def cache_graphs(folder, weights):
    """Stand in for PyTorch's exporter, once. A cached backbone runs without it, in any process."""

    def convert(spec, kind, source, path, progress):
        empty = nodes.Graph() if kind == "float32" else nodes.CarefulInt8()
        model = dinov2.write_graph(empty, weights, SIZE, MEAN, STD)
        path.write_bytes(model.SerializeToString())

    with (
        mock.patch.multiple(graphs, require=mock.DEFAULT, _convert=convert),
        mock.patch.object(dinov2, "HEAD_WIDTH", WIDTH // HEADS),
    ):
        for kind in ("float32", "int8", "small"):
            graphs.graph(store.find(str(folder)), kind, silent)
