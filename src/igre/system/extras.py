"""The one check for an extra that is not installed."""

import importlib.util

from igre.errors import IgreError

_MODULES = {
    "torch": ("torch", "torchvision", "timm", "onnxscript"),
    "ray": ("ray",),
    "plots": ("matplotlib",),
}


def installed(extra: str) -> bool:
    """Whether the extra's packages are there."""
    return all(map(importlib.util.find_spec, _MODULES[extra]))


def require(extra: str, what: str = "This") -> None:
    """Say, in one line, how to install an extra that `what` needs, if it is missing."""
    if not installed(extra):
        raise IgreError(
            f"{what} needs the '{extra}' extra. In igre's folder, run: pip install \".[{extra}]\""
        )
