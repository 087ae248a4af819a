"""What the learner keeps of a class."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from igre.generators.summary import Summary
from igre.heads.confidence import Evidence

LEAST_SCENES = 5
"""Fewer scenes are no sample: they give no recall, and for a known class they are corrections."""
_MOST_TRUSTED = 20  # later images differ from held-out ones, however many of those there were


class Recall(NamedTuple):
    """The share of a class's later images that should be recognised."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Record:
    """What is kept of a class beside the generator."""

    count: int = 0
    scenes: float = 0
    length: float = 0
    """The summed lengths of its embeddings, so that samples can be given their usual length."""
    evidence: Evidence = field(default_factory=Evidence)

    def joined(self, other: "Record", shared: int = 0) -> "Record":
        """The record of the images of both. `shared` images are in both, and count once."""
        fresh = 1 - shared / other.count if shared else 1
        both = [self.evidence, other.evidence]  # with shared images, one mostly holds the other
        return Record(
            self.count + other.count - shared,
            self.scenes + fresh * other.scenes,
            self.length + fresh * other.length,
            max(both, key=lambda one: one.held) if shared else self.evidence + other.evidence,
        )

    def recall(self) -> Recall | None:
        """Laplace's estimate from the held-out scenes, with Agresti and Coull's 99% interval."""
        held, correct = self.evidence.contested, self.evidence.correct
        if held < LEAST_SCENES:
            return None
        trusted = min(held, _MOST_TRUSTED)
        centre = (trusted * correct / held + 2) / (trusted + 4)
        reach = 2.58 * (centre * (1 - centre) / (trusted + 4)) ** 0.5
        return Recall((correct + 1) / (held + 2), max(centre - reach, 0), min(centre + reach, 1))


class Holding(NamedTuple):
    """All that a generator which keeps classes apart, and its learner, have of some images."""

    summary: Summary
    record: Record

    def joined(self, other: "Holding", rank: int | None, shared: int = 0) -> "Holding":
        """The holding of the images of both. `shared` images are in both, and count once."""
        summary = self.summary.joined(other.summary, rank, shared)
        return Holding(summary, self.record.joined(other.record, shared))

    def uncontested(self) -> "Holding":
        """The holding with no evidence that depends on the other classes or on the head."""
        return Holding(
            self.summary, replace(self.record, evidence=self.record.evidence.uncontested())
        )
