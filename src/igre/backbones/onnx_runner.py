"""Running a backbone in ONNX Runtime."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from igre.system.devices import usable_cores
from igre.types import Array

onnxruntime.disable_telemetry_events()  # on Windows, some releases ignore ORT_DISABLE_TELEMETRY


class OnnxRunner:
    """Embeds one image at a time, with the same result on any number of threads.

    Dynamic quantisation takes its scale from the whole input, so a batch would make an image's
    embedding depend on its neighbours. `graph` gives the file whenever a session must be opened.
    """

    def __init__(self, graph: Callable[[], Path]) -> None:
        self._graph = graph
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._opening = threading.Lock()
        self._running: set[int] = set()

    def __call__(self, pixels: list[Array], threads: int = 1) -> Array:
        """Embeddings of shape (len(pixels), d). A thread for each image gets the most done."""
        self._running.add(threading.get_ident())
        try:
            session = self._session(threads)
            return np.concatenate([session.run(None, {"pixels": one[None]})[0] for one in pixels])
        finally:
            self._running.discard(threading.get_ident())

    def alone(self, pixels: list[Array]) -> Array:
        """The same on every core, which is sooner, unless other images are using them."""
        return self(pixels, 1 if self._running else usable_cores())

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        with self._opening:
            if threads not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = threads
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                options.log_severity_level = 3
                self._sessions[threads] = onnxruntime.InferenceSession(
                    self._graph(), options, ["CPUExecutionProvider"]
                )
            return self._sessions[threads]
