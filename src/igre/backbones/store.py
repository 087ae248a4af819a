"""The cache of backbones. Finding one that is cached needs neither PyTorch nor the network.

Each backbone has a folder, named by its spec's key, with its weights, its timm configuration and
the ONNX graphs made from them. A file appears there only when it is whole.
"""

import hashlib
import json
import os
import shutil
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from igre.backbones.spec import CONFIG, WEIGHTS, BackboneSpec, file_digest
from igre.errors import BackboneError
from igre.system.files import replacing


def cache_root() -> Path:
    """`IGRE_CACHE`, or else the platform's folder for caches."""
    return Path(os.environ.get("IGRE_CACHE") or user_cache_path("igre"))


def folder_of(spec: BackboneSpec) -> Path:
    """Where the backbone is, or would be, cached."""
    return cache_root() / spec.key


def lock_of(spec: BackboneSpec) -> AbstractContextManager[object]:
    """The lock that a process holds while it adds to the backbone's folder."""
    from filelock import FileLock  # slow to import, and not needed once a backbone is cached

    folder_of(spec).mkdir(parents=True, exist_ok=True)
    return FileLock(folder_of(spec) / "lock")


def find(name: str) -> BackboneSpec:
    """The backbone that a timm name or a folder gives, downloaded and cached if need be."""
    if (Path(name) / CONFIG).is_file() or Path(name).is_absolute() or name.startswith("."):
        return _from_folder(Path(name).resolve())
    index = cache_root() / f"name-{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"
    if index.is_file():
        spec = BackboneSpec.from_dict(json.loads(index.read_bytes()))
        if _is_cached(spec):
            return spec
    spec = _from_hub(name, None)
    with replacing(index) as temporary:
        temporary.write_text(json.dumps(spec.to_dict()))
    return spec


def recover(recorded: BackboneSpec) -> BackboneSpec:
    """The very backbone that a model records, with what the record lacks filled in."""
    if recorded.digest is None:
        return find(recorded.name)
    folder = Path(recorded.name)
    if folder.is_absolute() and (folder.exists() or not _is_cached(recorded)):
        recorded.check_same(_from_folder(folder))
    elif not _is_cached(recorded):
        recorded.check_same(_from_hub(recorded.name, recorded.revision))
    return recorded


def copy_out(spec: BackboneSpec, folder: Path) -> None:
    """Write a cached backbone as a folder that works as `--backbone` on any machine."""
    copy_backbone(folder_of(spec), folder)


def copy_backbone(source: Path, folder: Path) -> None:
    """Copy the weights and the configuration of a backbone folder."""
    folder.mkdir(exist_ok=True)
    for name in (WEIGHTS, CONFIG):
        with replacing(folder / name) as temporary:
            shutil.copyfile(source / name, temporary)


def _is_cached(spec: BackboneSpec) -> bool:
    return (folder_of(spec) / CONFIG).is_file() and (folder_of(spec) / WEIGHTS).is_file()


def _from_folder(folder: Path) -> BackboneSpec:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        spec = _describe(str(folder), config, folder / WEIGHTS)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BackboneError(
            f"{folder} is not a backbone folder ({error}). It needs timm's {CONFIG} and {WEIGHTS}, "
            "as `igre copy-backbone` and `igre train-backbone` write them. "
            "If the folder has moved, give its new place with --backbone."
        ) from error
    _add(spec, config, folder / WEIGHTS)
    # A copy of a downloaded backbone keeps its name, so that models stay usable everywhere.
    origin = config.get("igre", {})
    if origin.get("digest") == spec.digest:
        return replace(spec, name=origin["name"], revision=origin["revision"])
    return spec


def _from_hub(name: str, revision: str | None) -> BackboneSpec:
    from igre.backbones.torch.hub import download

    full_name, config, weights = download(name, revision)
    spec = replace(_describe(full_name, config, weights), revision=weights.parent.name)
    _add(spec, config | {"igre": spec.to_dict()}, weights)
    return spec


def _describe(name: str, config: dict[str, Any], weights: Path) -> BackboneSpec:
    settings = config["pretrained_cfg"]
    return BackboneSpec(
        name,
        digest=file_digest(weights),
        size=input_size(config["architecture"], settings["input_size"][-1]),
        mean=list(settings["mean"]),
        std=list(settings["std"]),
    )


def input_size(architecture: str, listed: int) -> int:
    """The size that timm lists, except DINOv2's 518 px: it was trained at 224, ten times faster."""
    return 224 if "dinov2" in architecture and listed == 518 else listed


def _add(spec: BackboneSpec, config: dict[str, Any], weights: Path) -> None:
    if _is_cached(spec):
        return
    with lock_of(spec):
        with replacing(folder_of(spec) / WEIGHTS) as temporary:
            shutil.copyfile(weights, temporary)
        with replacing(folder_of(spec) / CONFIG) as temporary:
            temporary.write_text(json.dumps(config, indent=2))
