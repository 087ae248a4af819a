"""The limits on one image, and the bound on what all threads together decode at once."""

import ctypes
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from igre.errors import ImageError

MAX_PIXELS = 256_000_000
MAX_SIDE = 1_000_000
MAX_BYTES = 1_900_000_000
"""The most memory that decoding one image may take."""

# A larger picture is thinned straight after decoding, so that no later step copies it whole.
_WHOLE_PIXELS, _THINNED_PIXELS = 64_000_000, 16_000_000


class Budget:
    """Bytes that threads borrow, first come first served. A loan of more than all runs alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._free = capacity
        self._repaid = 0
        self._queue, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def borrow(self, amount: int) -> Iterator[None]:
        """Wait until that much is free, and hold it."""
        amount = min(amount, self._capacity)
        with self._queue, self._returned:
            self._returned.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._returned:
                self._repaid += amount
                if self._repaid >= self._capacity / 2:
                    self._repaid = 0
                    _return_to_system()
                self._free += amount
                self._returned.notify_all()


def _return_to_system() -> None:
    """Otherwise glibc keeps what each thread has freed, and memory grows with the threads."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


# A thread that borrows from both takes them in this order, so none can wait for another for ever.
FILES = Budget(256 * 2**20)
PIXELS = Budget(1_200_000_000)


def check_size(width: int, height: int) -> None:
    """Refuse a picture that is past the limits."""
    if width * height > MAX_PIXELS:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
    elif max(width, height) > MAX_SIDE:
        limit = f"{MAX_SIDE:,} pixels a side"
    elif width * height == 0:
        raise ImageError("the image has no pixels")
    else:
        return
    raise ImageError(f"{width} x {height} pixels is larger than the limit of {limit}")


def cost(size: tuple[int, int], decoding: float, copies: int = 3) -> int:
    """The bytes to borrow for a decoder that needs `decoding`, and for the copies made after it."""
    check_size(*size)
    total = int(decoding) + 4 * copies * math.prod(size) // thinning(size) ** 2
    if total > MAX_BYTES:
        raise ImageError(
            f"{size[0]} x {size[1]} pixels in this format need more than the limit of "
            f"{MAX_BYTES / 10**9} GB to decode. Save a smaller copy"
        )
    return total


def thinning(size: tuple[int, int]) -> int:
    """The step between the rows and columns that are kept of a picture."""
    pixels = math.prod(size)
    return 1 if pixels <= _WHOLE_PIXELS else math.ceil(math.sqrt(pixels / _THINNED_PIXELS))


def thinned(image: Image.Image) -> Image.Image:
    """The picture itself or, if it is huge, every few of its pixels."""
    if (step := thinning(image.size)) == 1:
        return image
    size = (math.ceil(image.width / step), math.ceil(image.height / step))
    return image.resize(size, Image.Resampling.NEAREST)  # the one filter that needs no copy
