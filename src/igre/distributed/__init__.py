"""Embedding and summarising on a Ray cluster (docs/scaling.md)."""

import os

# Ray reads these when it is imported. Workers need no such help with ONNX Runtime's and Hugging
# Face's telemetry: they import igre, which turns it off, before they can run a task.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")  # the default tries for many minutes
os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "5")

from igre.distributed.lesson import embed, prepare

__all__ = ["embed", "prepare"]
