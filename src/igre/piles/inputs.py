"""Embedding a set of inputs while keeping track of each one, readable or not."""

from dataclasses import dataclass
from typing import NamedTuple

from igre.data.dataset import Embeddings, Images
from igre.data.images import ImageSource
from igre.embedding import Parts, embed, embed_part, failures
from igre.learning.rows import none_negative
from igre.learning.scaling import Scaling
from igre.storage.model import Model


class Input(NamedTuple):
    """One photo or embedding, as it was given."""

    name: str
    source: ImageSource | None = None
    error: str | None = None
    index_in_data: int | None = None
    """Its position among the images and embeddings. None for a file that was never tried."""


@dataclass(frozen=True)
class Embedded:
    """Every input in order, and the embeddings of those that have no error."""

    inputs: list[Input]
    data: Embeddings
    scaling: Scaling

    @property
    def readable(self) -> list[Input]:
        """The input of each row of `data`."""
        return [one for one in self.inputs if one.error is None]


def embed_inputs(model: Model, parts: Parts) -> Embedded:
    """Embed with the model's backbone. It is an error if no input can be read."""
    model.backbone.origin([part for part in parts if isinstance(part, Embeddings)])
    inputs: list[Input] = []
    embedded: Parts = []
    start = 0
    for part in parts:
        embedded.append(done := embed_part(model, part))
        sources = part.sources if isinstance(part, Images) else [None] * len(part.values)
        errors = failures([part], done.unreadable)
        for row, source in enumerate(sources):
            name = part.name(row)
            inputs.append(Input(name, source, errors.get(name), start + row))
        inputs += [Input(one.input, error=one.error) for one in part.unreadable]
        start += len(sources)
    data = embed(model, embedded)
    scaling = model.learner.scaling or Scaling(data.values.shape[1], none_negative(data.values))
    scaling.check(data.values.shape[1])
    return Embedded(inputs, data, scaling)
