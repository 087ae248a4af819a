"""Converting a picture to opaque sRGB, the colours that backbones were trained on."""

import io
from functools import lru_cache

from PIL import Image, ImageCms


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """The 8-bit picture on a white ground, converted from its ICC profile if it has one."""
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    if picture.mode == "CMYK":
        mode = "CMYK"
    elif picture.has_transparency_data:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    if not (transform := _transform(profile, mode) if isinstance(profile, bytes) else None):
        return _in_mode(picture, "RGB")
    converted = transform.apply(_in_mode(picture, mode))
    converted.info = {}  # so that reading the result again does not convert it twice
    return converted


def _in_mode(picture: Image.Image, mode: str) -> Image.Image:
    return picture if picture.mode == mode else picture.convert(mode)  # which always copies


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or is for another mode, which viewers ignore too."""
    try:
        transform: ImageCms.ImageCmsTransform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    return transform
