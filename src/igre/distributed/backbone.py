"""Getting a backbone to workers, which may have neither a cache nor a network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import ray

from igre.backbones import store
from igre.backbones.cache import checksum, folder_of, writing
from igre.backbones.embedder import Outcome, cpu_graph, open_backbone
from igre.backbones.folders import CONFIG, WEIGHTS
from igre.backbones.graphs import files_of, note_of
from igre.backbones.spec import BackboneSpec
from igre.data.images import ImageSource
from igre.types import silent


@dataclass(frozen=True)
class SharedBackbone:
    """A backbone whose files are in Ray's object store. It is small, so it travels well."""

    spec: BackboneSpec
    device: str
    precision: str
    files: dict[str, tuple[str | None, Any]]
    """A checksum and an object reference for each name in the cache."""

    @classmethod
    def of(cls, spec: BackboneSpec, device: str, precision: str) -> Self:
        """Share what the workers will run: a graph on a CPU, or else the weights."""
        paths: dict[str, Path]
        if device == "cpu" and (found := cpu_graph(spec, precision, silent)):
            precision, graph = found
            paths = {path.name: path for path in (*files_of(graph), note_of(graph))}
        else:
            paths = {WEIGHTS: store.weights_of(spec)}
            if not spec.built_in:
                paths[CONFIG] = folder_of(spec) / CONFIG
        files = {name: (checksum(x), ray.put(x.read_bytes())) for name, x in paths.items()}
        return cls(spec, device, precision, files)

    def embed(self, sources: list[ImageSource]) -> list[Outcome]:
        """On a worker: an outcome for each image."""
        self._fill_cache()
        embedder = open_backbone(self.spec, self.device, self.precision)
        if embedder.batch_size > 1:
            return list(embedder.stream(sources))
        # The task has one core of the machine, so it takes one image at a time, on one thread.
        embedder = replace(embedder, run_alone=None)
        return [outcome for source in sources for outcome in embedder.stream([source])]

    def _fill_cache(self) -> None:
        folder = folder_of(self.spec)
        for name, (expected, reference) in self.files.items():
            if checksum(folder / name) == expected:
                continue
            # Fetching comes before the lock: a task that waits in `ray.get` lends its core to
            # another, which would then wait for the lock while the first waits for the core.
            content = ray.get(reference)
            with writing(folder / name) as temporary:
                temporary.write_bytes(content)
