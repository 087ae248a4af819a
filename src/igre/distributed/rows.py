"""A lesson's embeddings, grouped by class and kept on the workers."""

import math
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import ray
import ray.data

from igre.distributed.connection import failures_explained, slots
from igre.distributed.embedding import Embedded
from igre.errors import ImageError
from igre.learning.rows import none_negative
from igre.types import Array, Progress

R = TypeVar("R")

_BLOCK_BYTES, _BLOCKS_PER_CORE = 2**27, 3
_MOST_SMALL_BLOCKS = 200  # a shuffle makes an object for each pair of blocks


@dataclass(frozen=True)
class Facts:
    """What the driver needs to know of one class's inputs."""

    count: int
    non_negative: bool
    errors: dict[int, str]
    """Why each unreadable row is so."""
    remarks: dict[int, list[str]]


@dataclass
class RemoteRows:
    """`ClassRows` over a dataset with one row for each class. Only what `work` returns travels."""

    dataset: ray.data.Dataset
    facts: dict[str, Facts]
    counts: dict[str, int]
    width: int
    non_negative: bool
    kept: dict[str, Array] = field(default_factory=dict)
    """The rows in use, for a class of which only some are."""

    @classmethod
    def of(cls, embedded: Embedded, progress: Progress) -> Self:
        """Bring each class's embeddings together on one worker."""
        rows, sample = embedded.dataset, embedded.sample.values
        needed = math.ceil(rows.size_bytes() / _BLOCK_BYTES)
        useful = min(_BLOCKS_PER_CORE * slots("CPU"), _MOST_SMALL_BLOCKS)
        progress("Grouping by class", 0, 0)
        dataset = (
            rows.repartition(min(max(needed, useful), len(embedded.labels)))
            .groupby("group")
            .map_groups(partial(_pack, sample.dtype), batch_format="numpy")
            .materialize()
        )
        light = dataset.select_columns(["group", "facts"])
        found = {row["group"]: row["facts"] for row in light.iter_rows()}
        facts = {label: pickle.loads(found[group]) for group, label in enumerate(embedded.labels)}
        counts = {label: one.count for label, one in facts.items() if one.count}
        progress("Grouping by class", 1, 1)
        return cls(
            dataset, facts, counts, sample.shape[1], all(one.non_negative for one in facts.values())
        )

    def only(self, kept: Mapping[str, Sequence[int]]) -> Self:
        """Some classes, each with those of its rows that are listed."""
        rows = {
            x: self.kept.get(x, np.arange(self.counts[x]))[list(found)] for x, found in kept.items()
        }
        fewer = {x: found for x, found in rows.items() if len(found) < self.facts[x].count}
        return replace(
            self, counts={label: len(found) for label, found in rows.items()}, kept=fewer
        )

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""
        wanted = {group: label for group, label in enumerate(self.facts) if label in self.counts}
        results: dict[str, R] = {}
        if not wanted:
            return results
        with failures_explained():
            # `work` may hold every class's head. By reference, each machine gets one copy.
            job = partial(_work_on, ray.put((work, wanted, self.kept)))
            answers = self.dataset.map_batches(job, batch_size=None, batch_format="numpy")
            for row in answers.iter_rows():
                results[wanted[row["group"]]] = pickle.loads(row["result"])
                progress(stage, len(results), len(wanted))
        return {label: results[label] for label in self.counts}


def _pack(dtype: np.dtype[Any], rows: dict[str, Array]) -> dict[str, Any]:
    """One class's rows as one: each input once, whatever Ray repeated, and in the order given."""
    numbers, firsts = np.unique(rows["row"], return_index=True)
    outcomes = dict(zip(numbers.tolist(), map(pickle.loads, rows["outcome"][firsts]), strict=True))
    errors = {row: str(one) for row, (one, _) in outcomes.items() if isinstance(one, ImageError)}
    remarks = {row: said for row, (_, said) in outcomes.items() if said}
    values = np.array([one for row, (one, _) in outcomes.items() if row not in errors], dtype)
    facts = Facts(len(values), none_negative(values), errors, remarks)
    return {"group": rows["group"][:1], "facts": _cell(facts), "values": _cell(values)}


def _work_on(job: Any, classes: dict[str, Array]) -> Iterator[dict[str, Any]]:
    work, wanted, kept = ray.get(job)
    for group, values in zip(classes["group"].tolist(), classes["values"], strict=True):
        if group in wanted:
            result = work(wanted[group], pickle.loads(values)[kept.get(wanted[group], slice(None))])
            yield {"group": np.array([group]), "result": _cell(result)}


def _cell(value: object) -> Array:
    return np.array([pickle.dumps(value)], object)
