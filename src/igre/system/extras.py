"""The one check for an extra that is not installed."""

import importlib.util
import os
import sys

from igre.errors import IgreError

_MODULES = {
    "torch": ("torch", "torchvision", "timm", "onnxscript"),
    "ray": ("ray",),
    "plots": ("matplotlib",),
}
_RAY_ANYWHERE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # Ray's own switch


def installed(extra: str) -> bool:
    """Whether the extra's packages are there."""
    return all(map(importlib.util.find_spec, _MODULES[extra]))


def require(extra: str, what: str = "This") -> None:
    """Say, in one line, how to install an extra that `what` needs, if it is missing."""
    if not installed(extra):
        raise IgreError(
            f"{what} needs the '{extra}' extra. In igre's folder, run: pip install \".[{extra}]\""
        )


def require_ray() -> None:
    """As `require`, but first say so where installing Ray would not give a cluster."""
    insists = os.environ.get(_RAY_ANYWHERE, "").lower() in ("1", "true")
    if sys.platform in ("win32", "darwin") and not insists:
        raise IgreError(
            "Ray has no clusters on Windows or macOS. Leave --ray out, and igre uses every core "
            "of this machine."
        )
    require("ray")
