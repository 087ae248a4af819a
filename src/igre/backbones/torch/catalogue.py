"""Looking a name up among timm's pretrained models."""

import difflib
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg, split_model_name_tag

from igre.backbones.builtin import BUILT_IN
from igre.backbones.folders import CONFIG, WEIGHTS
from igre.backbones.torch.network import runs_at
from igre.errors import BackboneError

THESIS_SIZE = 224


def look_up(name: str) -> tuple[str, str, dict[str, Any]]:
    """The full name, the Hugging Face repository and the configuration of a timm model."""
    try:
        listed = get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        listed = None
    if listed is None or not listed.hf_hub_id:
        close = difflib.get_close_matches(name, {*BUILT_IN, *timm.list_pretrained()}, n=3)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See timm.list_pretrained()."
        raise BackboneError(
            f"Unknown backbone {name!r}: it is not base, small, a pretrained timm model or a "
            f"folder with {CONFIG} and {WEIGHTS}. {hint}"
        )
    architecture = split_model_name_tag(name)[0]
    full_name = f"{architecture}.{listed.tag}" if listed.tag else architecture
    settings = listed.to_dict(remove_source=True) | {"custom_load": False}  # not the JAX original
    usual = (3, THESIS_SIZE, THESIS_SIZE)
    if not listed.fixed_input_size and listed.input_size != usual:
        with torch.random.fork_rng(devices=[]):
            if runs_at(timm.create_model(full_name), THESIS_SIZE):
                settings["input_size"] = usual
    return full_name, listed.hf_hub_id, {"architecture": architecture, "pretrained_cfg": settings}
