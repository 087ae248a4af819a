"""Each step of a prediction for one image, in ONNX's text syntax, with the arrays that it reads.

image -> pixels -> (backbone) -> embedding -> scaled -> scores -> probabilities, known
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from igre.heads.anchors import SEEN_FACTOR, Anchors
from igre.heads.bayes import LEAST_DISTANCE, LEAST_LEAD, BayesHead
from igre.heads.confidence import GAP_POWER, Calibration
from igre.heads.replay import ReplayHead
from igre.learning.scaling import Scaling
from igre.types import Array, Arrays


@dataclass(frozen=True)
class Step:
    """Nodes, and their constants by name."""

    text: str
    constants: Arrays


def resize(size: int) -> Step:
    """`picture` (height, width, 3) to `pixels` (1, size, size, 3), as Pillow's bicubic filter."""
    # Channels go first because ONNX Runtime guesses the layout from which axes keep their length,
    # and would guess wrong for a picture that already has the right height.
    return Step(
        """
        planes = Transpose <perm = [2, 0, 1]> (picture)
        one_picture = Unsqueeze(planes, first_axis)
        resized = Resize <mode = "cubic", antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1>
            (one_picture, "", "", resized_shape)
        pixels = Transpose <perm = [0, 2, 3, 1]> (resized)
        """,
        {"first_axis": _whole([0]), "resized_shape": _whole([1, 3, size, size])},
    )


def scale(scaling: Scaling) -> Step:
    """`embedding` (1, d) to `scaled` (d,), as `Scaling.apply`."""
    root = """
        signs = Sign(vector)
        magnitudes = Abs(vector)
        roots = Sqrt(magnitudes)
        evened = Mul(signs, roots)
    """
    return Step(
        f"""
        vector = Squeeze(embedding, first_axis)
        {root if scaling.root else "evened = Identity(vector)"}
        direction = LpNormalization <p = 2> (evened)
        scaled = Mul(direction, length)
        """,
        {"length": _real(scaling.width**0.5)},
    )


def score(head: BayesHead | ReplayHead, storage: DTypeLike) -> Step:
    """`scaled` to `scores` (classes,) and `margin`. The file holds factors as `storage`."""
    return _bayes(head, storage) if isinstance(head, BayesHead) else _replay(head)


def _bayes(head: BayesHead, storage: DTypeLike) -> Step:
    projections = _stacked(head.projections(), storage)
    projected_means = np.einsum("crd,cd->cr", projections, head.means)
    classes, width = head.means.shape
    return Step(
        """
        centred = Sub(scaled, centre)
        whitened = MatMul(centred, whitener)
        offsets = Sub(means, whitened)
        plain = ReduceSumSquare <keepdims = 0> (offsets, last_axis)
        full_projections = Cast <to = 1> (projections)
        projected = MatMul(full_projections, whitened)
        along = Sub(projected, projected_means)
        explained = ReduceSumSquare <keepdims = 0> (along, last_axis)
        unexplained = Sub(plain, explained)
        floored = Max(unexplained, least_distance)
        distances = Mul(floored, allowances)
        log_distances = Log(distances)
        scores = Mul(log_distances, minus_half_width)
        winner = ArgMax <keepdims = 0> (scores)
        total = ReduceSum <keepdims = 0> (plain)
        winners_plain = Gather(plain, winner)
        others_total = Sub(total, winners_plain)
        others_mean = Div(others_total, others)
        winners_distance = Gather(distances, winner)
        ratio = Div(others_mean, winners_distance)
        lead = Sub(ratio, one)
        floored_lead = Max(lead, least_lead)
        margin = Log(floored_lead)
        """,
        {
            "centre": _real(head.centre),
            "whitener": _real(head.whiten(np.eye(width, dtype=np.float32))),
            "means": _real(head.means),
            "last_axis": _whole([-1]),
            "projections": projections,
            "projected_means": _real(projected_means),
            "least_distance": _real(LEAST_DISTANCE),
            "least_lead": _real(LEAST_LEAD),
            "allowances": _real(np.exp(head.log_dets / width) / head.widening),
            "minus_half_width": _real(-width / 2),
            "others": _real(max(classes - 1, 1)),
        },
    )


def _replay(head: ReplayHead) -> Step:
    layers = len(head.arrays) // 2
    lines = [
        f"""
        input{n} = {f"Relu(output{n - 1})" if n else "Identity(scaled)"}
        product{n} = MatMul(weight{n}, input{n})
        {"scores" if n == layers - 1 else f"output{n}"} = Add(product{n}, bias{n})
        """
        for n in range(layers)
    ]
    constants = {name: _real(array) for name, array in head.arrays.items()}
    return Step("".join(lines), constants | {"margin": _real(0)})


def calibrate(calibration: Calibration) -> Step:
    """`scores` and `distance` to `shares` (classes,), as `Calibration.probabilities`."""
    return Step(
        """
        best_score = ReduceMax(scores)
        gaps = Sub(best_score, scores)
        compressed = Pow(gaps, gap_power)
        excess = Div(distance, trusted)
        damping = Max(excess, one)
        sharpened = Mul(compressed, minus_sharpness)
        logits = Div(sharpened, damping)
        shares = Softmax(logits)
        """,
        {
            "gap_power": _real(GAP_POWER),
            "minus_sharpness": _real(-calibration.sharpness),
            "trusted": _real(calibration.trusted),
            "one": _real(1),
        },
    )


def recognise(anchors: Anchors, calibration: Calibration, limit: float, storage: DTypeLike) -> Step:
    """`scaled`, `scores` and `margin` to `is_known`, as `Anchors` and `Calibration.novelty`."""
    each, established = zip(*map(anchors.directions, range(len(anchors.means))), strict=True)
    directions = _stacked(list(each), storage)
    weights = anchors.margin_weights * (calibration.margin_deviation is not None)
    return Step(
        """
        best = ArgMax <keepdims = 0> (scores)
        anchor = Gather(anchors, best)
        late = Slice(scaled, first_axis, anchor_width)
        offset = Sub(late, anchor)
        squared_offset = ReduceSumSquare <keepdims = 0> (offset)
        own_directions = Gather(directions, best)
        full_directions = Cast <to = 1> (own_directions)
        seen = MatMul(full_directions, offset)
        own_established = Gather(established, best)
        usual = Mul(seen, own_established)
        squared_usual = ReduceSumSquare <keepdims = 0> (usual)
        unusual = Sub(squared_offset, squared_usual)
        squared_seen = ReduceSumSquare <keepdims = 0> (seen)
        unseen = Sub(squared_offset, squared_seen)
        weighed_unseen = Mul(unseen, seen_factor)
        remaining = Min(unusual, weighed_unseen)
        divisor = Gather(divisors, best)
        distance = Div(remaining, divisor)
        further = Sub(distance, usual_distance)
        far = Div(further, distance_deviation)
        narrower = Sub(usual_margin, margin)
        margin_weight = Gather(margin_weights, best)
        narrow = Mul(narrower, margin_weight)
        strangeness = Add(far, narrow)
        own_limit = Gather(limits, best)
        is_known = LessOrEqual(strangeness, own_limit)
        """,
        {
            "anchors": _real(anchors.means[:, : anchors.width]),
            "anchor_width": _whole([anchors.width]),
            "directions": directions,
            "established": _real(np.arange(directions.shape[1]) < np.array(established)[:, None]),
            "seen_factor": _real(SEEN_FACTOR),
            "divisors": _real(anchors.divisors),
            "usual_distance": _real(calibration.mean),
            "distance_deviation": _real(calibration.deviation),
            "usual_margin": _real(calibration.margin_mean),
            "margin_weights": _real(weights / (calibration.margin_deviation or 1)),
            "limits": _real(limit * calibration.joint_deviation(weights)),
        },
    )


def answer(min_confidence: float) -> Step:
    """`shares` and `is_known` to `answered`, which is true where `Prediction.status` is "known"."""
    return Step(
        """
        confidence = ReduceMax <keepdims = 0> (shares)
        is_sure = GreaterOrEqual(confidence, min_confidence)
        answered = And(is_known, is_sure)
        """,
        {"min_confidence": _real(min_confidence)},
    )


def _stacked(matrices: list[Array], storage: DTypeLike) -> Array:
    """The matrices with rows of zeros to make them equally tall, and never empty."""
    rows = max(1, *map(len, matrices))
    stack = np.zeros((len(matrices), rows, matrices[0].shape[1]), storage)
    for padded, matrix in zip(stack, matrices, strict=True):
        padded[: len(matrix)] = matrix
    return stack


def _real(values: Array | float) -> Array:
    return np.asarray(values, np.float32)


def _whole(values: list[int]) -> Array:
    return np.array(values, np.int64)
