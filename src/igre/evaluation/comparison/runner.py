"""Running methods through a class-incremental scenario."""

import functools
import hashlib
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import igre
from igre import embedding
from igre.backbones.spec import BackboneSpec
from igre.classifier import Classifier
from igre.data.attributes import as_attributes
from igre.data.dataset import Embeddings, Images
from igre.data.sources import Reading, read_labelled
from igre.errors import DataError, SettingsError, some
from igre.evaluation.comparison.adapted import adapted_data, check_adaptable
from igre.evaluation.comparison.methods import (
    METHODS,
    Entrant,
    Method,
    checked_predictions,
    state_bytes,
)
from igre.evaluation.comparison.results import MethodResult, Results, Run
from igre.evaluation.comparison.scenario import split_classes
from igre.learning.scaling import Scaling
from igre.system.files import replacing
from igre.types import Progress, silent


def benchmark(
    train: Any,
    test: Any,
    *,
    base: int,
    tasks: int,
    methods: Sequence[str | type] = ("factor",),
    seeds: int | Iterable[int] = 1,
    head: str | None = None,
    settings: Mapping[str, Any] | None = None,
    attributes: Any = None,
    reading: Reading | None = None,
    embedder: Classifier | None = None,
    cache: str | Path | None = None,
    progress: Progress = silent,
    adapt: bool = False,
) -> Results:
    """Teach each method a base task and then `tasks` tasks, once for each seed.

    `train` and `test` are paths of any kind that `learn` takes, or (embeddings, labels) pairs.
    Each method takes those `settings` that it has. `embedder` is a classifier whose backbone and
    device to use. Finished runs of igre's own methods are kept in `cache`, and not repeated.
    With `adapt`, the backbone is adapted to each seed's first task, for all the methods alike.
    """
    if not (seeds := list(range(seeds) if isinstance(seeds, int) else seeds)):
        raise SettingsError("A benchmark needs at least one seed.")
    embedder, settings = embedder or Classifier(progress=progress), settings or {}
    entrants = [Entrant.of(name, head, settings) for name in dict.fromkeys(methods)]
    if unused := [key for key in settings if not any(key in one.settings for one in entrants)]:
        raise SettingsError(f"None of these methods has the setting {some(unused)}.")
    table = None if attributes is None else as_attributes(attributes, "utf-8").rows
    if table and not any(one.name.startswith("abp") for one in entrants):
        raise SettingsError("Attributes need the method abp or abp-thesis.")

    def check(taught: Iterable[str], tested: Iterable[str]) -> None:
        classes = set(taught)
        split_classes(classes, base, tasks, 0)
        if odd := classes ^ set(tested):
            raise DataError(
                f"TRAIN and TEST need the same classes, but only one has {some(sorted(odd))}."
            )
        if table and (missing := classes - set(table)):
            raise DataError(f"There are no attributes for {some(sorted(missing))}. Add their rows.")

    how = reading or Reading()
    parts = [
        _read(train, replace(how, split="train", command="igre benchmark {} TEST ...")),
        _read(test, replace(how, split="test", command="igre benchmark TRAIN {} ...")),
    ]
    check(*([label for part in side for label in part.labels or []] for side in parts))
    for seed in seeds if adapt else ():
        check_adaptable(embedder, parts, base, tasks, seed)
    given = [part for side in parts for part in side if isinstance(part, Embeddings)]
    embedder.backbone.recorded = embedder.backbone.origin(given)
    taught, tested = (embedding.embed(embedder, side) for side in parts)
    check(taught.labels or [], tested.labels or [])
    Scaling(taught.values.shape[1], False).check(tested.values.shape[1])

    results = Results(
        [], taught.unreadable + tested.unreadable, list(dict.fromkeys(taught.notes + tested.notes))
    )
    early = BackboneSpec.from_dict(taught.backbone).early_width if taught.backbone else 0
    data_key = cache and _data_key(taught, tested, table)
    tuning = adapt and adapting_digest()

    @functools.cache
    def data_for(seed: int) -> list[Embeddings]:
        if not adapt:
            return [taught, tested]
        first = split_classes(taught.labels or [], base, tasks, seed)[0]
        data, outcome = adapted_data(embedder, parts, [taught, tested], first, seed)
        results.notes.append(f"Seed {seed}: {outcome}")
        return data

    for entrant in entrants:
        differences = entrant.differences(len(set(taught.labels or [])), tasks)
        result = MethodResult(entrant.name, entrant.resolved(), differences, base > 0, [])
        results.methods.append(result)
        for seed in seeds:
            path = None
            if cache and entrant.name in METHODS:  # a researcher's code may have changed since
                key = _key(code_digest(), data_key, early, result.settings, base, tasks, tuning)
                path = Path(cache) / f"{entrant.name}-{seed}-{key[:12]}.json"
            if path and path.exists():
                result.runs.append(Run(**json.loads(path.read_bytes())))
                continue
            classes = split_classes(taught.labels or [], base, tasks, seed)
            order = [name for task in classes for name in task]
            rho = table and {str(index): table[name] for index, name in enumerate(order)}
            method = entrant.make(seed, rho, embedder.learner.device, early)
            stage = f"{entrant.name}, seed {seed}"
            seen, unseen = data_for(seed)
            result.runs.append(run_once(method, seen, unseen, classes, seed, stage, progress))
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as temporary:
                    temporary.write_text(json.dumps(asdict(result.runs[-1])))
    return results


def run_once(
    method: Method,
    train: Embeddings,
    test: Embeddings,
    classes: list[list[str]],
    seed: int,
    stage: str,
    progress: Progress,
) -> Run:
    """Teach the tasks in turn, and test on every task so far after each."""
    number = {name: index for index, name in enumerate(name for task in classes for name in task)}
    task_of = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    train_labels, test_labels = (
        np.array([number[x] for x in data.labels or []]) for data in (train, test)
    )
    matrix, seconds = [], 0.0
    for task in range(len(classes)):
        progress(stage, task, len(classes))
        rows = task_of[train_labels] == task
        embeddings = train.values[rows].astype(np.float32)
        start = time.perf_counter()
        method.learn(embeddings, train_labels[rows])
        seconds += time.perf_counter() - start
        seen = task_of[test_labels] <= task
        correct = (
            checked_predictions(method, test.values[seen].astype(np.float32)) == test_labels[seen]
        )
        tasks = task_of[test_labels[seen]]
        matrix.append((np.bincount(tasks, correct) / np.bincount(tasks)).tolist())
    progress(stage, len(classes), len(classes))
    sizes = np.bincount(task_of[test_labels]).tolist()
    return Run(seed, classes, matrix, sizes, seconds, state_bytes(method))


@functools.cache
def code_digest() -> str:
    """A hash of the code that decides a run's results, so that no run outlives that code."""
    folders = ("generators", "heads", "learning", "evaluation/comparison")
    return _digest(*(f"{folder}/**/*.py" for folder in folders))


def adapting_digest() -> str:
    """The same for the code that adapts a backbone."""
    return _digest(
        "lesson/adapting.py", "lesson/verdict.py", "learning/tuned.py", "backbones/torch/tuning.py"
    )


def _digest(*patterns: str) -> str:
    root = Path(igre.__file__).parent
    files = sorted(path for pattern in patterns for path in root.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def _read(data: Any, how: Reading) -> list[Images | Embeddings]:
    inputs, labels = data if isinstance(data, tuple) else (data, None)
    return read_labelled(inputs, labels, how)


def _data_key(train: Embeddings, test: Embeddings, table: Any) -> str:
    arrays = [train.values, test.values, *(table or {}).values()]
    hashes = [hashlib.sha256(np.ascontiguousarray(a).data).hexdigest() for a in arrays]
    return _key(hashes, train.labels, test.labels, list(table or {}))


def _key(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
