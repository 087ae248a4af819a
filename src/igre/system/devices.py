"""Choosing where to compute, without importing PyTorch on a machine that has no GPU."""

import platform
import re
import shutil
import sys
from pathlib import Path

from igre.errors import SettingsError


def choose_device(asked: str = "auto") -> str:
    """A PyTorch device name: the one asked for or, for "auto", CUDA or MPS when present."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", asked):
        raise SettingsError(f"Unknown device {asked!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if asked == "cpu" or (asked == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] if torch.backends.mps.is_available() else []
    if asked == "auto":
        return present[0] if present else "cpu"
    if (asked if asked != "cuda" else "cuda:0") not in present:
        raise SettingsError(f"PyTorch finds no {asked} device on this machine. Use --device cpu.")
    return asked


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    drivers = (Path("/dev/nvidiactl"), Path("/dev/kfd"), Path("/dev/dxg"))
    return any(driver.exists() for driver in drivers) or shutil.which("nvidia-smi") is not None
