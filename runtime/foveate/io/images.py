"""Photos, as the upright RGB picture that a viewer shows."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError, first_line
from foveate_engines.files import write_atomically

MAX_PIXELS = 170_000_000
MAX_FILE_BYTES = 2**30
_HEIF_SUFFIXES = {".heic", ".heif"}
IMAGE_SUFFIXES = _HEIF_SUFFIXES | {
    f".{suffix}"
    for suffix in [
        "avif",
        "bmp",
        "gif",
        "jfif",
        "jpe",
        "jpeg",
        "jpg",
        "mpo",
        "pgm",
        "png",
        "ppm",
        "tif",
        "tiff",
        "webp",
    ]
}


def check_pixels(width: int, height: int, origin: Path | str) -> None:
    if width * height > MAX_PIXELS:
        raise FoveateError(
            f"{origin} is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels."
        )


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    """Open a photo within the limits. Any failure to decode it in the block names the file."""
    if path.suffix.lower() in _HEIF_SUFFIXES:
        if not find_spec("pillow_heif"):
            raise FoveateError(f"{path} is HEIC. In a clone of foveate, run: pip install '.[heic]'")
        import pillow_heif

        pillow_heif.register_heif_opener()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FoveateError(f"{path} is over the limit of 1 GB for a photo.")
        with Image.open(path) as image:
            check_pixels(*image.size, path)
            yield image
    except UnidentifiedImageError as error:
        raise FoveateError(f"{path} is not an image, or is damaged.") from error
    except Image.DecompressionBombError as error:
        raise FoveateError(
            f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise FoveateError(f"{path} cannot be read: {first_line(error)}") from error


def read_image(path: str | Path) -> Array:
    """Read a photo as uint8 RGB `[H,W,3]`, turned as its EXIF says, transparency over white."""
    with opened_image(Path(path)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(_as_rgb(image))


def upright_size(path: Path) -> tuple[int, int]:
    """The height and width that `read_image` gives, from the header alone."""
    with opened_image(path) as image:
        sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size if sideways and image.format != "TIFF" else (image.height, image.width)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16 bits to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks, screen = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def encode_image(image: Array, suffix: str) -> bytes:
    """RGB or grey pixels as the bytes of a `.jpg` or `.png` file."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    quality = [cv2.IMWRITE_JPEG_QUALITY, 88] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, quality)[1].tobytes()


def write_image(path: Path, image: Array) -> None:
    write_atomically(path, encode_image(image, path.suffix))


# Our own limit on pixels stands in for this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
