"""The one check for an extra that is not installed."""

import importlib.util

from igre.errors import IgreError

_MODULES = {
    "serve": ("fastapi", "uvicorn", "python_multipart"),
    "ray": ("ray",),
    "plots": ("matplotlib",),
}


def installed(extra: str) -> bool:
    """Whether the extra's packages are there."""
    return all(map(importlib.util.find_spec, _MODULES[extra]))


def require(extra: str) -> None:
    """Say how to install an extra that is missing."""
    if not installed(extra):
        raise IgreError(
            f"This needs the '{extra}' extra. In igre's folder, run: pip install '.[{extra}]'"
        )
