"""Streaming images through a backbone, with decoding and inference overlapped."""

import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image

from igre.backbones import store
from igre.backbones.graphs import NoGraphError, graph
from igre.backbones.probe import take_probe
from igre.backbones.spec import CALLABLE, BackboneSpec
from igre.data.dataset import Embeddings, Images, Unreadable, Watch, check_embeddings
from igre.data.images import ImageSource, read_image, read_pixels
from igre.errors import BackboneError, ImageError, SettingsError
from igre.system.devices import choose_device
from igre.system.extras import require
from igre.system.threads import ahead
from igre.types import Array, Progress, silent

if TYPE_CHECKING:
    from igre.backbones.onnx_runner import OnnxRunner

BackboneFunction: TypeAlias = Callable[[list[Image.Image]], Any]
"""A user's own backbone: from upright RGB pictures to one embedding for each."""

Outcome: TypeAlias = Array | ImageError
"""An image's embedding, or why it has none."""

PRECISIONS = ("auto", "float32", "float16", "int8")

logger = logging.getLogger("igre")


@dataclass(frozen=True)
class Embedder:
    """A backbone that is ready to run."""

    spec: BackboneSpec
    decode: Callable[[ImageSource], Any]
    run: Callable[[list[Any]], Any]
    batch_size: int = 1
    """At 1, each thread decodes and embeds. Above it, threads decode ahead of whole batches."""
    run_alone: Callable[[list[Any]], Any] | None = None
    """A quicker `run` for a lone image, which may use every core."""

    def embed(self, images: Images, progress: Progress = silent) -> Embeddings:
        """The embeddings of the readable images. The others are listed in `unreadable`."""
        values, unreadable = np.empty((0, 0), np.float32), []
        kept: list[int] = []
        watch = Watch(images)
        for index, outcome in enumerate(self.stream(watch.sources, progress)):
            if isinstance(outcome, ImageError):
                unreadable.append(Unreadable(images.name(index), str(outcome)))
                continue
            if not values.size:
                values = np.empty((len(images.sources), len(outcome)), np.float32)
            values[len(kept)] = outcome
            kept.append(index)
        return Embeddings(
            values[: len(kept)],
            None if images.labels is None else [images.labels[index] for index in kept],
            self.spec.to_dict(),
            [images.name(index) for index in kept],
            images.unreadable + unreadable,
            watch.notes(),
            names=[images.short_name(index) for index in kept],
        )

    def stream(self, sources: list[ImageSource], progress: Progress = silent) -> Iterator[Outcome]:
        """An outcome for each image, in order. Only a few decoded images are held at a time."""
        run = self.run_alone if self.run_alone and len(sources) == 1 else self.run
        if self.batch_size == 1:
            batches = ahead(lambda source: self._run(run, [self._decode(source)]), sources)
        else:
            decoded = ahead(self._decode, sources, self.batch_size)
            groups = iter(lambda: list(itertools.islice(decoded, self.batch_size)), [])
            batches = (self._run(run, group) for group in groups)
        for done, outcome in enumerate(itertools.chain.from_iterable(batches), 1):
            progress("Embedding images", done, len(sources))
            yield outcome

    def _decode(self, source: ImageSource) -> Any:
        try:
            return self.decode(source)
        except ImageError as error:
            return ImageError(str(error))  # without the traceback, which holds on to the pixels

    def _run(self, run: Callable[[list[Any]], Any], decoded: list[Any]) -> list[Outcome]:
        good = [one for one in decoded if not isinstance(one, ImageError)]
        rows: Any = check_embeddings(run(good), "The backbone's output") if good else []
        if len(rows) != len(good):
            raise BackboneError(f"The backbone gave {len(rows)} embeddings for {len(good)} images.")
        each = iter(rows)
        return [one if isinstance(one, ImageError) else next(each) for one in decoded]


def open_function(function: BackboneFunction) -> Embedder:
    """An embedder around a user's own function."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    spec = BackboneSpec(CALLABLE + name, probe=take_probe(function))
    return Embedder(spec, read_image, function, batch_size=8)


def open_backbone(
    spec: BackboneSpec, device: str = "auto", precision: str = "auto", progress: Progress = silent
) -> Embedder:
    """An embedder for a backbone: ONNX Runtime on a CPU, PyTorch on a GPU."""
    if precision not in PRECISIONS:
        raise SettingsError(f"Unknown precision {precision!r}. Use {', '.join(PRECISIONS)}.")
    device = choose_device("cpu" if (device, precision) == ("auto", "int8") else device)
    if precision == ("float16" if device == "cpu" else "int8"):
        raise SettingsError(f"Precision {precision} does not run on {device}. Use auto or float32.")
    decode = partial(read_pixels, size=spec.size or 0)
    if device == "cpu" and (found := cpu_graph(spec, precision, progress)):
        shared = _shared_runner(spec, *found)
        return Embedder(spec, decode, shared, run_alone=shared.alone)
    require("torch", f"Running the backbone {spec.name}")
    from igre.backbones.torch.network import Network, TorchRunner

    network = Network(spec, store.config_of(spec, progress), store.weights_of(spec, progress))
    runner = TorchRunner(network, device, half=device != "cpu" and precision != "float32")
    return Embedder(spec, decode, runner, batch_size=8 if device == "cpu" else 64)


def cpu_graph(spec: BackboneSpec, precision: str, progress: Progress) -> tuple[str, Path] | None:
    """The kind and the file of the graph that a CPU runs, or None if it must run PyTorch."""
    for kind in {"auto": ["int8", "float32"]}.get(precision, [precision]):
        try:
            return kind, graph(spec, kind, progress)
        except NoGraphError as error:
            reason = error
    if precision == "int8":
        raise BackboneError(f"{spec.name} does not run in int8: {reason}. Use auto or float32.")
    logger.warning("%s cannot be exported to ONNX (%s), so it runs in PyTorch.", spec.name, reason)
    return None


@lru_cache(maxsize=2)
def _shared_runner(spec: BackboneSpec, kind: str, path: Path) -> "OnnxRunner":
    """One runner for a graph, however many models use it. It checks the file at each reading."""
    from igre.backbones.onnx_runner import OnnxRunner  # slow to import

    return OnnxRunner(lambda: graph(spec, kind, silent))
