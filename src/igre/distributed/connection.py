"""Joining a cluster, with Ray's own messages kept to its log files."""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import ray
import ray.data
from ray.data.context import ShuffleStrategy

from igre.errors import IgreError

_CONNECT_SECONDS = 10


class ClusterError(IgreError):
    """The cluster cannot be reached, or cannot do the work."""


def connect(address: str) -> None:
    """Join the cluster at HOST:PORT or "auto", unless this process is in one already."""
    if not ray.is_initialized():
        try:
            if address != "auto":
                socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise ClusterError(
                f"Cannot join a Ray cluster at {address} ({_reason(error)}). Give the address "
                "that `ray start --head` printed, and run igre on one of the cluster's machines, "
                "with the cluster's token if it has one."
            ) from error
        # Ray has no public switch for the cluster's notices, which it prints to standard output.
        ray._private.worker._worker_logs_enabled = False
        for handler in logging.getLogger("ray.data").handlers:
            if isinstance(handler, logging.StreamHandler):
                handler.setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    # This shuffle is made of plain tasks, which Ray runs again when a machine is lost.
    context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED


def slots(resource: str) -> int:
    """How many of "CPU" or "GPU" the cluster has now."""
    return int(ray.cluster_resources().get(resource, 0))


@contextmanager
def failures_explained() -> Iterator[None]:
    """Turn what Ray raises for a failed task, with its pages of traceback, into one message."""
    try:
        yield
    except ray.exceptions.RayError as error:
        raise ClusterError(
            f"The work failed on the cluster ({_reason(error)}). Nothing was changed. Check "
            "that every machine has this version of igre, and see Ray's logs."
        ) from error


def _host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if parts.path or not parts.hostname or not parts.port:  # Ray Data cannot work over ray://
        raise ValueError("expected HOST:PORT or auto")
    return parts.hostname, parts.port


def _reason(error: Exception) -> str:
    """The first cause in a worker's traceback, or else the message's first line."""
    text = str(error).strip() or type(error).__name__
    cause = re.search(r"^[\w.]+Error: .*", text, re.MULTILINE)
    return (cause[0] if cause else text.splitlines()[0]).rstrip(".")
