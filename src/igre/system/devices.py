"""Choosing where to compute, without importing PyTorch on a machine that has no GPU."""

import platform
import re
import shutil
import sys
import warnings
from pathlib import Path

from igre.errors import SettingsError
from igre.system.extras import installed, require


def choose_device(asked: str = "auto") -> str:
    """A PyTorch device name: the one asked for or, for "auto", a GPU that PyTorch can run on."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", asked):
        raise SettingsError(f"Unknown device {asked!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if asked == "cpu" or (asked == "auto" and not (_may_have_gpu() and installed("torch"))):
        return "cpu"
    if asked == "auto":
        return next((name for name in ("cuda:0", "mps") if _failure_on(name) is None), "cpu")
    require("torch", f"The device {asked}")
    if failure := _failure_on(asked):
        raise SettingsError(f"PyTorch cannot run on {asked} here ({failure}). Use --device cpu.")
    return asked


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _failure_on(device: str) -> str | None:
    """Why a small product fails on the device, if it does.

    Counting devices is not enough: one with too old a driver, or too old a chip, is counted too.
    """
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
    except Exception as error:  # its kind depends on how PyTorch was built
        return (str(error) or type(error).__name__).splitlines()[0][:200]
    return None


def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    drivers = (Path("/dev/nvidiactl"), Path("/dev/kfd"), Path("/dev/dxg"))
    return any(driver.exists() for driver in drivers) or shutil.which("nvidia-smi") is not None
