"""The threads that do the slow work, so that the event loop stays free to answer."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from igre.classifier import Classifier
from igre.results import Prediction
from igre.server.live import LiveModel
from igre.server.refusals import Conflict, UnreadableImages
from igre.server.uploads import Upload
from igre.system.devices import usable_cores
from igre.types import Progress

T = TypeVar("T")


class Workers:
    """One thread a core predicts, which also bounds the images that are decoded at once.

    Changes run one after another on a thread of their own, so predictions never queue behind them.
    So do piles.
    """

    def __init__(self, live: LiveModel, reject: float, min_confidence: float) -> None:
        self.reject, self.min_confidence = reject, min_confidence
        self._live, self._cores = live, usable_cores()
        self._predicting = ThreadPoolExecutor(self._cores, "predict")
        self._changing = ThreadPoolExecutor(1, "change")
        self._studying = ThreadPoolExecutor(1, "pile")

    async def change(self, work: Callable[[], T]) -> T:
        """Make a change when those before it are done."""
        return await asyncio.wrap_future(self._changing.submit(work))

    async def study(self, work: Callable[[Classifier], T], progress: Progress) -> T:
        """Look at a pile of images with the model as it is, when the piles before it are done."""

        def with_model() -> T:
            model = copy.copy(self._live.current().model)
            model.progress = progress
            return work(model)

        return await asyncio.wrap_future(self._studying.submit(with_model))

    async def run(self, work: Callable[[], T]) -> T:
        """Do a short piece of work, in turn with the predictions."""
        return await asyncio.wrap_future(self._predicting.submit(work))

    async def predict(self, uploads: list[Upload], top: int) -> list[Prediction]:
        """A prediction for each image, all from one version of the model."""
        model = (await asyncio.to_thread(self._live.current)).model
        if not model.classes:
            raise Conflict("The model has no classes yet. Teach it some first.")
        # A large request queues only a few images at a time, so that others get their turns.
        turns = asyncio.Semaphore(2 * self._cores)

        async def one(upload: Upload) -> Prediction:
            async with turns:
                [result] = await self.run(
                    lambda: model.predict(
                        [upload.content], top, self.reject, min_confidence=self.min_confidence
                    )
                )
                return replace(result, input=upload.name)

        results = await asyncio.gather(*map(one, uploads))
        if any(result.error for result in results):
            raise UnreadableImages([x.input for x in results], [x.error for x in results])
        return results
