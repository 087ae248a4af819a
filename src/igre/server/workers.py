"""The threads that do the slow work, so that the event loop stays free to answer."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from igre.results import Prediction
from igre.server.live import LiveModel
from igre.server.refusals import Conflict, UnreadableImages
from igre.server.uploads import Upload
from igre.system.devices import usable_cores

T = TypeVar("T")


class Workers:
    """One thread a core predicts, which also bounds the images that are decoded at once.

    Changes run one after another on a thread of their own, so predictions never queue behind them.
    """

    def __init__(self, live: LiveModel, reject: float) -> None:
        self._live, self._reject, self._cores = live, reject, usable_cores()
        self._predicting = ThreadPoolExecutor(self._cores, "predict")
        self._changing = ThreadPoolExecutor(1, "change")

    async def change(self, work: Callable[[], T]) -> T:
        """Make a change when those before it are done."""
        return await asyncio.wrap_future(self._changing.submit(work))

    async def predict(self, uploads: list[Upload], top: int) -> list[Prediction]:
        """A prediction for each image, all from one version of the model."""
        model = (await asyncio.to_thread(self._live.current)).model
        if not model.classes:
            raise Conflict("The model has no classes yet. Teach it some first.")
        # A large request queues only a few images at a time, so that others get their turns.
        turns = asyncio.Semaphore(2 * self._cores)

        async def one(upload: Upload) -> Prediction:
            async with turns:
                work = self._predicting.submit(model.predict, [upload.content], top, self._reject)
                return replace((await asyncio.wrap_future(work))[0], input=upload.name)

        results = await asyncio.gather(*map(one, uploads))
        if any(result.error for result in results):
            raise UnreadableImages([x.input for x in results], [x.error for x in results])
        return results
