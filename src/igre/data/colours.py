"""Converting a picture to opaque sRGB, the colours that backbones were trained on."""

import io
from functools import lru_cache

from PIL import Image, ImageCms

from igre.errors import ImageError

_LIGHT = 225


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """The 8-bit picture on a plain ground, converted from its ICC profile if it has one."""
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    if picture.mode == "CMYK":
        mode = "CMYK"
    elif picture.has_transparency_data:
        layer = _in_mode(picture, "RGBA")
        picture = Image.new("RGB", layer.size, _ground(layer))
        picture.paste(layer, mask=layer)
    if not (transform := _transform(profile, mode) if isinstance(profile, bytes) else None):
        return _in_mode(picture, "RGB")
    converted = transform.apply(_in_mode(picture, mode))
    converted.info = {}  # so that reading the result again does not convert it twice
    return converted


def _ground(layer: Image.Image) -> str:
    """White, unless what is drawn is mostly white itself. On grey, any dark lines show too."""
    alpha = layer.getchannel("A")
    counts = alpha.histogram()
    if not any(counts[1:]):
        raise ImageError("blank: every pixel is transparent")
    if not any(counts[:128]):
        return "white"
    tones = layer.convert("L").histogram(alpha)
    return "#606060" if sum(tones[_LIGHT:]) > 0.75 * sum(tones) else "white"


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
