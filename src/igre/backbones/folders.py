"""Backbone folders: timm's configuration and a weights file."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from igre.backbones.spec import BackboneSpec, folder_name, is_path
from igre.errors import BackboneError
from igre.system.files import replacing

CONFIG, WEIGHTS = "config.json", "model.safetensors"


def is_folder(name: str) -> bool:
    """Whether what a user gave as a backbone means a folder."""
    return is_path(name) or (Path(name) / CONFIG).is_file()


def read_folder(folder: Path) -> tuple[BackboneSpec, dict[str, Any]]:
    """The spec and the configuration. A copy of a named backbone keeps its name."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        digest = file_digest(folder / WEIGHTS)
        spec = describe(folder_name(digest), config, digest)
        if origin := config.get("igre"):
            if origin["digest"] != digest:
                raise BackboneError(
                    f"The weights in {folder} are not those that were copied there. Run `igre "
                    f'copy-backbone` again or, if you changed them, remove "igre" from {CONFIG}.'
                )
            spec = replace(spec, name=origin["name"], revision=origin["revision"])
        with safe_open(folder / WEIGHTS, "numpy"):  # refuses a file that is cut short
            return spec, config
    except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
        raise BackboneError(
            f"{folder} is not a backbone folder ({error}). It needs timm's {CONFIG} and {WEIGHTS}, "
            "as `igre copy-backbone` and `igre train-backbone` write them."
        ) from error


def write_folder(folder: Path, config: dict[str, Any], weights: Path) -> None:
    """Write a configuration and a copy of a weights file."""
    folder.mkdir(exist_ok=True)
    with replacing(folder / WEIGHTS) as temporary:
        shutil.copyfile(weights, temporary)
    with replacing(folder / CONFIG) as temporary:
        temporary.write_text(json.dumps(config, indent=2))


def describe(name: str, config: dict[str, Any], digest: str | None) -> BackboneSpec:
    """The spec of weights with this configuration."""
    settings = config["pretrained_cfg"]
    size = settings["input_size"][-1]
    if "dinov2" in config["architecture"] and size == 518:
        size = 224  # the size at which it was mostly trained, and ten times faster
    return BackboneSpec(name, digest, None, size, list(settings["mean"]), list(settings["std"]))


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
