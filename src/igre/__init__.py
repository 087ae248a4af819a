"""Teach an image classifier new classes without keeping the old images."""

import os

# These libraries read the switches when they are imported, so they are set before anything else.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import importlib
from typing import Any

from igre.classifier import Classifier
from igre.editing.merging import MergeReport
from igre.errors import (
    BackboneError,
    DataError,
    DivergenceError,
    IgreError,
    ImageError,
    ModelFileError,
    SettingsError,
    UnreadableError,
)
from igre.generators.protocol import Generator
from igre.results import Grouped, LessonReport, Prediction, Sorted, Suspect

__all__ = [
    "BackboneError",
    "Classifier",
    "DataError",
    "DivergenceError",
    "Generator",
    "Grouped",
    "IgreError",
    "ImageError",
    "LessonReport",
    "MergeReport",
    "ModelFileError",
    "Prediction",
    "SettingsError",
    "Sorted",
    "Suspect",
    "UnreadableError",
]


def __getattr__(name: str) -> Any:
    """Import the slower parts, such as `igre.sklearn`, on first use."""
    if name in ("sklearn", "evaluation", "export"):
        return importlib.import_module(f"igre.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("igre")
    raise AttributeError(f"module 'igre' has no attribute {name!r}")
