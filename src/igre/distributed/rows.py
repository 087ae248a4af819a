"""A lesson's embeddings, grouped by class and kept on the workers."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import ray
import ray.data

from igre.data.dataset import digest
from igre.distributed.connection import failures_explained, slots
from igre.distributed.embedding import Embedded
from igre.errors import ImageError
from igre.learning.rows import none_negative, unseen_rows
from igre.types import Array, Progress

R = TypeVar("R")

_BLOCK_BYTES, _BLOCKS_PER_CORE = 2**27, 3
_MOST_SMALL_BLOCKS = 200  # a shuffle makes an object for each pair of blocks


@dataclass(frozen=True)
class Facts:
    """What the driver needs to know of one class's inputs."""

    count: int
    inputs: int
    """The folders or files that the class came from."""
    digest: str
    non_negative: bool
    errors: dict[int, str]
    """Why each unreadable row is so."""


@dataclass
class RemoteRows:
    """`ClassRows` over a dataset with one row for each class. Only what `work` returns travels."""

    dataset: ray.data.Dataset
    facts: dict[str, Facts]
    counts: dict[str, int]
    width: int
    non_negative: bool

    @classmethod
    def of(cls, embedded: Embedded, sizes: list[int], progress: Progress) -> Self:
        """Bring each class's embeddings together on one worker. `sizes` are the inputs' rows."""
        rows, sample = embedded.dataset, embedded.sample.values
        needed = math.ceil(rows.size_bytes() / _BLOCK_BYTES)
        useful = min(_BLOCKS_PER_CORE * slots("CPU"), _MOST_SMALL_BLOCKS)
        progress("Grouping by class", 0, 0)
        dataset = (
            rows.repartition(min(max(needed, useful), len(embedded.labels)))
            .groupby("group")
            .map_groups(partial(_pack, sample.dtype, np.cumsum(sizes)), batch_format="numpy")
            .materialize()
        )
        groups = cls._over(dataset, embedded.labels, sample.shape[1])
        progress("Grouping by class", 1, 1)
        return groups

    @classmethod
    def _over(cls, dataset: ray.data.Dataset, labels: Iterable[str], width: int) -> Self:
        light = dataset.select_columns(["group", "facts"])
        found = {row["group"]: row["facts"] for row in light.iter_rows()}
        facts = {label: pickle.loads(found[group]) for group, label in enumerate(labels)}
        counts = {label: one.count for label, one in facts.items() if one.count}
        return cls(dataset, facts, counts, width, all(one.non_negative for one in facts.values()))

    def digests(self) -> dict[str, str]:
        """One hash for each class's images."""
        return {label: self.facts[label].digest for label in self.counts}

    def unseen(self, taught: Mapping[str, set[str]]) -> Self:
        """The lesson less its repeats, given the digests of what each class has been taught."""
        if all(one.inputs <= 1 for one in self.facts.values()):  # the digests at hand are enough
            fresh = [x for x in self.counts if self.facts[x].digest not in taught.get(x, ())]
            return replace(self, counts={label: self.counts[label] for label in fresh})
        with failures_explained():
            known = ray.put([taught.get(label, set()) for label in self.facts])
            job = partial(_drop_repeats, known)
            dataset = self.dataset.map_batches(job, batch_size=None, batch_format="numpy")
            return self._over(dataset.materialize(), self.facts, self.width)

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""
        wanted = {group: label for group, label in enumerate(self.facts) if label in self.counts}
        results = {}
        with failures_explained():
            # `work` may hold every class's head. By reference, each machine gets one copy.
            job = partial(_work_on, ray.put((work, wanted)))
            answers = self.dataset.map_batches(job, batch_size=None, batch_format="numpy")
            for row in answers.iter_rows():
                results[wanted[row["group"]]] = pickle.loads(row["result"])
                progress(stage, len(results), len(wanted))
        return {label: results[label] for label in self.counts}


def _pack(dtype: np.dtype[Any], ends: Array, rows: dict[str, Array]) -> dict[str, Any]:
    """One class's rows as one: each input once, whatever Ray repeated, and in the order given."""
    numbers, firsts = np.unique(rows["row"], return_index=True)
    values, prints, parts, errors = [], [], [], {}
    for number, pickled in zip(numbers.tolist(), rows["outcome"][firsts], strict=True):
        outcome = pickle.loads(pickled)
        if isinstance(outcome, ImageError):
            errors[number] = str(outcome)
        else:
            values.append(outcome[0])
            prints.append(outcome[1])
            parts.append(int(ends.searchsorted(number, "right")))
    return _class_row(rows["group"][0], np.array(values, dtype), prints, parts, errors)


def _drop_repeats(known: Any, classes: dict[str, Array]) -> Iterator[dict[str, Any]]:
    digests = ray.get(known)
    for index, group in enumerate(classes["group"].tolist()):
        prints, parts = pickle.loads(classes["origins"][index])
        rows = unseen_rows(prints, parts, digests[group])
        values = pickle.loads(classes["values"][index])[rows]
        yield _class_row(group, values, [prints[x] for x in rows], [parts[x] for x in rows], {})


def _class_row(
    group: int, values: Array, prints: list[bytes], parts: list[int], errors: dict[int, str]
) -> dict[str, Any]:
    facts = Facts(len(values), len(set(parts)), digest(prints), none_negative(values), errors)
    cells = {"facts": facts, "values": values, "origins": (prints, parts)}
    return {"group": np.array([group])} | {key: _cell(value) for key, value in cells.items()}


def _work_on(job: Any, classes: dict[str, Array]) -> Iterator[dict[str, Any]]:
    work, wanted = ray.get(job)
    for group, values in zip(classes["group"].tolist(), classes["values"], strict=True):
        if group in wanted:
            result = work(wanted[group], pickle.loads(values))
            yield {"group": np.array([group]), "result": _cell(result)}


def _cell(value: object) -> Array:
    return np.array([pickle.dumps(value)], object)
