"""A lesson's embedding step, with the work done on a cluster."""

import pickle
from collections.abc import Iterator

import numpy as np

from igre import embedding
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings, Images, Unreadable, Watch, joined
from igre.distributed.connection import ClusterError, connect, failures_explained
from igre.distributed.embedding import embed_on_workers, size_of
from igre.distributed.rows import RemoteRows
from igre.embedding import Material
from igre.errors import ImageError
from igre.storage.model import Model


def prepare(model: Model, parts: list[Images | Embeddings], address: str) -> Material:
    """Embed a lesson for `lesson.teach`. The embeddings stay on the workers."""
    connect(address)
    total = sum(map(size_of, parts))
    with failures_explained():
        embedded = embed_on_workers(model, parts)
        rows = RemoteRows.of(embedded, model.progress)
    errors = {row: error for one in rows.facts.values() for row, error in one.errors.items()}
    if (seen := sum(rows.counts.values()) + len(errors)) != total:  # users delete their images
        raise ClusterError(f"The cluster returned {seen} of {total} inputs. Run the lesson again.")
    unreadable, backbone = _unreadable(parts, errors), embedded.sample.backbone
    notes = _notes(parts, {row: x for one in rows.facts.values() for row, x in one.remarks.items()})
    return Material(rows, BackboneSpec.from_dict(backbone) if backbone else None, unreadable, notes)


def embed(model: Model, parts: list[Images | Embeddings], address: str) -> Embeddings:
    """The embeddings of all readable inputs, in the order given."""
    connect(address)
    if not (total := sum(map(size_of, parts))):
        return embedding.embed(model, parts)
    with failures_explained():
        embedded = embed_on_workers(model, parts)
        sample = embedded.sample
        values = np.empty((total, sample.values.shape[1]), sample.values.dtype)
        errors, remarks = {}, {}
        for found in embedded.dataset.iter_rows():  # a row that comes twice has one place
            row = found["row"]
            outcome, remarks[row] = pickle.loads(found["outcome"])
            if isinstance(outcome, ImageError):
                errors[row] = str(outcome)
            else:
                values[row] = outcome
    kept = [row for row in range(total) if row not in errors]
    labels = [label for part in parts for label in part.labels or []]
    names = [name for part in parts for name in _names(part)]
    short = [name for part in parts for name in _short_names(part)]
    whole = Embeddings(
        values[kept] if errors else values,
        [labels[row] for row in kept] if labels else None,
        inputs=[names[row] for row in kept],
        unreadable=_unreadable(parts, errors),
        notes=_notes(parts, remarks),
        names=[short[row] for row in kept],
    )
    return joined([whole], sample.backbone)


def _names(part: Images | Embeddings) -> Iterator[str]:
    if isinstance(part, Images):
        return map(part.name, range(len(part.sources)))
    return iter(part.inputs or [""] * len(part.values))


def _short_names(part: Images | Embeddings) -> list[str]:
    if isinstance(part, Images):
        return list(map(part.short_name, range(len(part.sources))))
    return part.short_names()


def _notes(parts: list[Images | Embeddings], remarks: dict[int, list[str]]) -> list[str]:
    notes, start = [], 0
    for part in parts:
        if isinstance(part, Images):
            watch = Watch(part)
            for index in range(len(part.sources)):
                watch.add(index, remarks.get(start + index, []))
        notes += watch.notes() if isinstance(part, Images) else part.notes
        start += size_of(part)
    return notes


def _unreadable(parts: list[Images | Embeddings], errors: dict[int, str]) -> list[Unreadable]:
    """In the order in which one machine reports them."""
    found, start = [], 0
    for part in parts:
        found += part.unreadable
        named = enumerate(_names(part), start)
        found += [Unreadable(name, errors[row]) for row, name in named if row in errors]
        start += size_of(part)
    return found
