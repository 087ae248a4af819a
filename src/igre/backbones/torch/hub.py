"""Looking a name up in timm, and downloading its weights from Hugging Face."""

import difflib
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from timm.models import get_pretrained_cfg, split_model_name_tag

from igre.backbones.spec import WEIGHTS
from igre.errors import BackboneError

THESIS_SIZE = 224


def download(name: str, revision: str | None) -> tuple[str, dict[str, Any], Path]:
    """The full name, the configuration and the weights file of a pretrained timm model."""
    try:
        listed = get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        listed = None
    if listed is None or not listed.hf_hub_id:
        close = difflib.get_close_matches(name, timm.list_pretrained(), n=3)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See timm.list_pretrained()."
        raise BackboneError(
            f"Unknown backbone {name!r}: it is neither a pretrained timm model nor a folder with "
            f"config.json and {WEIGHTS}. {hint}"
        )
    architecture = split_model_name_tag(name)[0]
    full_name = f"{architecture}.{listed.tag}" if listed.tag else architecture
    settings = listed.to_dict(remove_source=True) | {"custom_load": False}  # not the JAX original
    if not listed.fixed_input_size:
        settings["input_size"] = (3, THESIS_SIZE, THESIS_SIZE)
    try:
        weights = hf_hub_download(listed.hf_hub_id, WEIGHTS, revision=revision)
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise BackboneError(
            f"Cannot download the backbone {full_name} from huggingface.co "
            f"({type(error).__name__}). Its first use needs the network. Connect and try again, or "
            "bring it from another machine with `igre copy-backbone` and give --backbone FOLDER."
        ) from error
    return full_name, {"architecture": architecture, "pretrained_cfg": settings}, Path(weights)
