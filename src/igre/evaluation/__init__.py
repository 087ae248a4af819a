"""Measuring a model, and comparing methods."""

from igre.evaluation.methods import Method
from igre.evaluation.runner import benchmark
from igre.evaluation.scoring import evaluate

__all__ = ["Method", "benchmark", "evaluate"]
