"""Finding backbones, and their weights. One that is cached needs neither PyTorch nor the network.

Weights are checked against their digest whenever they are read. The cache keeps a copy of a
download or of a user's folder, but only notes the place of weights in Hugging Face's own cache.
"""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from igre.backbones.builtin import BUILT_IN
from igre.backbones.cache import cache_root, folder_of, lock_of, read_note, write_note, writing
from igre.backbones.folders import (
    CONFIG,
    WEIGHTS,
    describe,
    file_digest,
    is_folder,
    read_folder,
    write_folder,
)
from igre.backbones.spec import FOLDER, BackboneSpec
from igre.errors import BackboneError
from igre.system.extras import require
from igre.types import Progress, silent

_PLACE = "place.json"


def find(name: str, progress: Progress = silent) -> BackboneSpec:
    """The backbone that a name or a folder gives."""
    return _from_folder(Path(name).resolve()) if is_folder(name) else find_named(name, progress)


def find_named(name: str, progress: Progress = silent) -> BackboneSpec:
    """A built-in backbone, or a timm model, which is downloaded if need be."""
    for known in BUILT_IN:
        if name in (known, known.partition(".")[0]):
            return BackboneSpec.of_built_in(known)
    index = cache_root() / f"name-{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"
    with suppress(BackboneError):  # the note is missing or damaged
        spec = BackboneSpec.from_dict(read_note(index))
        if _cached_config(spec):
            return spec
    spec = _from_timm(BackboneSpec(name), progress)
    write_note(index, spec.to_dict())
    return spec


def recover(recorded: BackboneSpec, progress: Progress = silent) -> BackboneSpec:
    """The very backbone that a model records, with what the record lacks filled in."""
    if recorded.digest is None and not recorded.name.startswith(FOLDER):
        return find_named(recorded.name, progress)
    return recorded if _cached_config(recorded) else _fetch_again(recorded, progress)


def noted(spec: BackboneSpec) -> BackboneSpec:
    """The spec, once the cache has the folder that a file named, since its path is not kept."""
    if spec.place and (Path(spec.place) / CONFIG).is_file():
        with suppress(BackboneError):
            return recover(spec)
    return spec


def config_of(spec: BackboneSpec, progress: Progress = silent) -> dict[str, Any]:
    """timm's configuration of the backbone."""
    return _cached_config(spec) or _cached_config(_fetch_again(spec, progress))


def weights_of(spec: BackboneSpec, progress: Progress = silent) -> Path:
    """The backbone's weights file, checked. A missing or damaged one is fetched again."""
    if path := _intact_weights(spec):
        return path
    with lock_of(folder_of(spec), "weights"):  # so that two processes download once
        path = _intact_weights(spec) or _intact_weights(_fetch_again(spec, progress))
    if path is None:
        raise BackboneError(f"The weights in {folder_of(spec)} do not read back as written.")
    return path


def copy_out(spec: BackboneSpec, folder: Path, progress: Progress = silent) -> None:
    """Write a backbone as a folder that works as `--backbone` on any machine.

    An adaptation is left out, since it travels in the model's file.
    """
    config = config_of(spec, progress) | {"igre": spec.adapted(None).to_dict()}
    write_folder(folder, config, weights_of(spec, progress))


def _cached_config(spec: BackboneSpec) -> dict[str, Any]:
    """The configuration, or an empty one if it is missing or does not describe the backbone."""
    if built_in := spec.built_in:
        return built_in.config
    config = read_note(folder_of(spec) / CONFIG)
    try:
        return config if describe(spec.name, config, spec.digest).key == spec.key else {}
    except (LookupError, TypeError):
        return {}


def _intact_weights(spec: BackboneSpec) -> Path | None:
    kept, place = folder_of(spec) / WEIGHTS, _place(spec)
    if _holds(kept, spec.digest):
        return kept
    if not (place and _holds(place / WEIGHTS, spec.digest)):
        return None
    if kept.exists():
        _keep(place / WEIGHTS, kept)
    return place / WEIGHTS


def _keep(weights: Path, kept: Path) -> None:
    with writing(kept) as temporary:
        shutil.copyfile(weights, temporary)


def _holds(path: Path, digest: str | None) -> bool:
    try:
        return path.is_file() and file_digest(path) == digest
    except OSError:
        return False


def _place(spec: BackboneSpec) -> Path | None:
    """The folder outside the cache in which the weights were last seen."""
    place = read_note(folder_of(spec) / _PLACE).get("folder") or spec.place
    return Path(str(place)) if place else None


def _fetch_again(spec: BackboneSpec, progress: Progress) -> BackboneSpec:
    """Fill the cache from wherever the backbone came, and refuse any other that is there now."""
    if built_in := spec.built_in:
        _from_hub(spec, built_in.repository, built_in.revision, built_in.config, progress)
    elif not spec.name.startswith(FOLDER):
        spec.check_same(_from_timm(spec, progress))
    else:
        place = _place(spec)
        found = _from_folder(place) if place and (place / CONFIG).is_file() else None
        if found is None or (spec.digest and found.key != spec.key):
            where = f"{place} no longer holds it" if place else "this machine has no copy"
            raise BackboneError(
                f"The model's backbone came from a folder, and {where}. Give that folder once "
                "with --backbone. On a machine where the model works, `igre copy-backbone` "
                "writes it."
            )
        return found
    return spec


def _from_folder(folder: Path) -> BackboneSpec:
    spec, config = read_folder(folder)
    kept = folder_of(spec) / WEIGHTS
    with suppress(OSError):  # a cache that is complete may be read-only
        write_note(folder_of(spec) / _PLACE, {"folder": str(folder)})
    if not _holds(kept, spec.digest):
        _keep(folder / WEIGHTS, kept)  # the model must outlive the folder
    if not _cached_config(spec):
        write_note(folder_of(spec) / CONFIG, config)
    return spec


def _from_timm(wanted: BackboneSpec, progress: Progress) -> BackboneSpec:
    require("torch", f"The backbone {wanted.name!r} is not base, small or a folder, so it")
    from igre.backbones.torch.catalogue import look_up

    full_name, repository, config = look_up(wanted.name)
    asked = describe(full_name, config, wanted.digest)
    return _from_hub(asked, repository, wanted.revision, config, progress)


def _from_hub(
    asked: BackboneSpec,
    repository: str,
    revision: str | None,
    config: dict[str, Any],
    progress: Progress,
) -> BackboneSpec:
    """Get the weights, which must have the digest of `asked` if it has one."""
    from igre.backbones import hub  # its client is slow to import

    here = hub.already_here(repository, revision)
    digest = file_digest(here) if here else None
    if here and asked.digest in (None, digest):
        spec = replace(asked, digest=digest, revision=here.parent.name)
        write_note(folder_of(spec) / _PLACE, {"folder": str(here.parent)})
    else:
        commit = hub.reach(repository, revision)
        with hub.downloaded(repository, commit, progress) as weights:
            spec = replace(asked, digest=file_digest(weights), revision=commit)
            if asked.digest not in (None, spec.digest):
                raise BackboneError(
                    f"The download of {repository} is not the expected weights. Try again, or give "
                    "--backbone a folder that `igre copy-backbone` wrote on another machine."
                )
            folder_of(spec).mkdir(exist_ok=True)
            weights.replace(folder_of(spec) / WEIGHTS)
    write_note(folder_of(spec) / CONFIG, config)
    return spec
