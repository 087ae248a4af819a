"""Metrics. In an accuracy matrix, `[t][j]` is the accuracy on task j after learning task t.

Row and column 0 are the base task, if there is one.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from igre.types import Array

Matrix = Sequence[Sequence[float]]
BINS = 15


def average_accuracy(matrix: Matrix, has_base: bool) -> float:
    """A_t, eq. 4.1: the mean accuracy at the end, over every task but the base."""
    return fmean(matrix[-1][1:] if has_base else matrix[-1])


def base_retention(matrix: Matrix) -> float:
    """B_t, eq. 4.2: the accuracy on the base task, averaged over the tasks that follow it."""
    return fmean(row[0] for row in matrix[1:])


def seen_accuracies(matrix: Matrix, sizes: Sequence[int]) -> list[float]:
    """After each task, the accuracy on all test images of the classes seen so far.

    The last is the final accuracy, and their mean is the average incremental accuracy.
    """
    return [fmean(row, sizes[: len(row)]) for row in matrix]


def forgetting(matrix: Matrix) -> float:
    """How far each task but the last ends below its best earlier accuracy, on average."""
    drops = [max(row[j] for row in matrix[j:-1]) - matrix[-1][j] for j in range(len(matrix) - 1)]
    return fmean(drops) if drops else 0.0


def reliability(confidence: Array, correct: Array) -> tuple[Array, Array, Array]:
    """For each of 15 equal bins of confidence: its count, mean confidence and accuracy."""
    bins = np.clip(np.ceil(confidence * BINS).astype(int) - 1, 0, BINS - 1)
    counts = np.bincount(bins, minlength=BINS)
    sure, right = (
        np.bincount(bins, v, BINS) / np.maximum(counts, 1) for v in (confidence, correct)
    )
    return counts, sure, right


def calibration_error(confidence: Array, correct: Array) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy over bins."""
    counts, sure, right = reliability(confidence, correct)
    return float(np.average(np.abs(sure - right), weights=counts))
