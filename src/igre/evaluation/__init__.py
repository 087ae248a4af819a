"""Measuring a model, and comparing methods."""

from igre.evaluation.comparison.methods import Method
from igre.evaluation.comparison.runner import benchmark
from igre.evaluation.scoring import evaluate

__all__ = ["Method", "benchmark", "evaluate"]
