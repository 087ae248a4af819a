"""Small copies of photos, for pages to show."""

import io

from igre.data.images import ImageSource, read_image


def thumbnail(source: ImageSource, side: int) -> bytes:
    """A JPEG file of at most `side` pixels each way, with none of the original's metadata."""
    picture = read_image(source, at_least=side).copy()  # it may be the caller's own
    picture.thumbnail((side, side))
    picture.info = {}  # Pillow would carry a JPEG's comment over
    picture.save(encoded := io.BytesIO(), "JPEG", quality=75)
    return encoded.getvalue()
