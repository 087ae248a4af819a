"""Running a backbone in ONNX Runtime."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from igre.errors import BackboneError
from igre.types import Array


class OnnxRunner:
    """Embeds one image at a time on the calling thread, so that threads scale with the cores.

    Dynamic quantisation takes its scale from the whole input, so a batch would also make an
    image's embedding depend on its neighbours.
    """

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise BackboneError(f"The cached graph {path} does not load. Delete it.") from error

    def __call__(self, pixels: list[Array]) -> Array:
        """Embeddings of shape (len(pixels), d)."""
        return np.concatenate([self.session.run(None, {"pixels": one[None]})[0] for one in pixels])


@lru_cache(maxsize=2)
def shared_runner(path: Path) -> OnnxRunner:
    """One runner for a graph, however many models use it."""
    return OnnxRunner(path)
