"""Getting a backbone to workers, which may have neither a cache nor a network."""

from dataclasses import dataclass
from typing import Any, Self

import ray

from igre.backbones.embedder import Outcome, open_backbone
from igre.backbones.spec import BackboneSpec
from igre.backbones.store import folder_of, lock_of
from igre.data.images import ImageSource
from igre.system.files import replacing

_SUFFIXES = (".json", ".safetensors", ".onnx", ".refused")


@dataclass(frozen=True)
class SharedBackbone:
    """A backbone whose cached files are in Ray's object store. It is small, so it travels well."""

    spec: BackboneSpec
    device: str
    precision: str
    files: dict[str, Any]
    """An object reference for each file name."""

    @classmethod
    def of(cls, spec: BackboneSpec, device: str, precision: str) -> Self:
        """Share a cached backbone, with the graphs that have been made of it."""
        paths = [path for path in folder_of(spec).iterdir() if path.suffix in _SUFFIXES]
        return cls(spec, device, precision, {x.name: ray.put(x.read_bytes()) for x in paths})

    def embed(self, sources: list[ImageSource]) -> list[Outcome]:
        """On a worker: an outcome for each image."""
        self._fill_cache()
        embedder = open_backbone(self.spec, self.device, self.precision)
        if embedder.batch_size > 1:
            return list(embedder.stream(sources))
        # Given several images, it would use every core of the machine, and the task has one.
        return [outcome for source in sources for outcome in embedder.stream([source])]

    def _fill_cache(self) -> None:
        # Fetching comes before the lock: a task that waits in `ray.get` lends its core to another,
        # which would then wait for the lock while the first waits for the core.
        folder = folder_of(self.spec)
        missing = {x: ray.get(ref) for x, ref in self.files.items() if not (folder / x).exists()}
        for name, content in missing.items():
            with lock_of(self.spec):
                if not (folder / name).exists():
                    with replacing(folder / name) as temporary:
                        temporary.write_bytes(content)
