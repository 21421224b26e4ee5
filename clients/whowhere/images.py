"""Encodes and decodes images, which travel as a picture file's bytes or as a losslessly compressed array."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageOps
import zstandard
from numpy.typing import NDArray

from whowhere import limits
from whowhere.errors import InvalidInputError, LimitError
from whowhere.v1 import sensors_pb2

Pixels = NDArray[Any]
"""This is an image of shape (height, width) or (height, width, 3), in uint8, uint16 or float32."""
Rgb = NDArray[np.uint8]
"""This is a colour image of shape (height, width, 3), in the order red, green, blue."""

FILE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_DTYPES: dict[sensors_pb2.ElementType.ValueType, np.dtype[Any]] = {
    sensors_pb2.ELEMENT_TYPE_UINT8: np.dtype("u1"),
    sensors_pb2.ELEMENT_TYPE_UINT16: np.dtype("<u2"),
    sensors_pb2.ELEMENT_TYPE_FLOAT32: np.dtype("<f4"),
}
_ELEMENT_TYPES = {dtype: name for name, dtype in _DTYPES.items()}
# Pictures in these modes of Pillow's are used as they are. All others are converted to RGB.
_PLAIN_MODES = ("RGB", "L", "I;16", "I;16B", "F")


@dataclass(frozen=True)
class Image:
    """Holds an encoded image. It is decoded, and therefore checked, only when its pixels are needed."""

    message: sensors_pb2.Image = field(repr=False)

    @classmethod
    def from_file_bytes(cls, data: bytes) -> Image:
        """Wrap the content of a file in one of `FILE_FORMATS`, without decoding it."""
        return cls(sensors_pb2.Image(file=data))

    @classmethod
    def jpeg(cls, rgb: Rgb, quality: int = 90) -> Image:
        """Compress a uint8 RGB or grey image as JPEG. `quality` is on Pillow's scale, from 0 to 100."""
        if rgb.dtype != np.uint8:
            raise InvalidInputError(f"a JPEG is made of uint8, not {rgb.dtype}")
        _checked_channel_count(rgb)
        file = io.BytesIO()
        PIL.Image.fromarray(rgb).save(file, "JPEG", quality=quality)
        return cls.from_file_bytes(file.getvalue())

    @classmethod
    def lossless(cls, pixels: Pixels) -> Image:
        """Compress an array with Zstandard, so that it is decoded bit for bit."""
        dtype = pixels.dtype.newbyteorder("<")
        if dtype not in _ELEMENT_TYPES:
            raise InvalidInputError(f"pixels are uint8, uint16 or float32, not {pixels.dtype}")
        array = sensors_pb2.PixelArray(
            channels=_checked_channel_count(pixels),
            height=pixels.shape[0],
            width=pixels.shape[1],
            type=_ELEMENT_TYPES[dtype],
            zstd=zstandard.compress(pixels.astype(dtype, copy=False).tobytes(), 1),
        )
        return cls(sensors_pb2.Image(array=array))

    @property
    def byte_count(self) -> int:
        return self.message.ByteSize()

    @property
    def is_recognized(self) -> bool:
        """This is False if the image is empty, or is in an encoding that this release does not know."""
        return self.message.HasField("file") or self.message.array.type in _DTYPES

    def size(self) -> tuple[int, int]:
        """Return the width and height of the decoded image. Only the header is read."""
        return self._size

    @cached_property
    def _size(self) -> tuple[int, int]:
        if self.message.HasField("array"):
            return self.message.array.width, self.message.array.height
        with _opened(self.message.file) as picture:
            # Call the base class's method. That of a PNG would decode the pixels, to find tags after them.
            orientation = PIL.Image.Image.getexif(picture).get(PIL.ExifTags.Base.Orientation)
            # These orientations swap the width and the height. For a TIFF, Pillow has already swapped them.
            is_on_side = orientation in (5, 6, 7, 8) and picture.format != "TIFF"
            return picture.size[::-1] if is_on_side else picture.size

    def pixel_count(self) -> int:
        return math.prod(self.size())

    def pixels(self, enough: int | None = None) -> Pixels:
        """Decode the image to (height, width), or to (height, width, 3) if it is in colour.

        `enough` is a number of pixels. A JPEG that has far more is decoded at a smaller size, which is
        faster. A file's EXIF orientation is applied.
        """
        if self.message.HasField("array"):
            return _decompressed(self.message.array)
        with _opened(self.message.file) as picture:
            if enough:
                scale = math.sqrt(enough / (picture.width * picture.height))
                picture.draft(None, (math.ceil(scale * picture.width), math.ceil(scale * picture.height)))
            PIL.ImageOps.exif_transpose(picture, in_place=True)
            pixels = np.asarray(picture if picture.mode in _PLAIN_MODES else picture.convert("RGB"))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    def rgb(self, enough: int | None = None) -> Rgb:
        """Decode the image to (height, width, 3) uint8, even if it is grey. `pixels` explains `enough`."""
        pixels = self.pixels(enough)
        if pixels.dtype != np.uint8:
            raise InvalidInputError(f"a colour image has 8 bits a channel, but this one holds {pixels.dtype}")
        return pixels if pixels.ndim == 3 else np.stack([pixels] * 3, axis=-1)


def as_image(image: Image | Pixels) -> Image:
    """Return an `Image` unchanged, or compress an array without loss."""
    return image if isinstance(image, Image) else Image.lossless(image)


def as_messages(images: Iterable[Image | Pixels] | Image | Pixels) -> list[sensors_pb2.Image]:
    """Encode several images, or a single one.

    An array counts as a single image if its shape is (height, width), or (height, width, 3 or 4).
    """
    if isinstance(images, Image) or (
        isinstance(images, np.ndarray) and (images.ndim < 3 or images.shape[2:] in ((3,), (4,)))
    ):
        return [as_image(images).message]
    return [as_image(image).message for image in images]


def decoded_rgb(messages: Sequence[sensors_pb2.Image], what: str) -> Iterator[Rgb]:
    """Decode the images of one call, one at a time, and enforce the limits on a call.

    An error names the image by `what` and its number, as in "crop 2".
    """
    limits.at_most(limits.CALL_IMAGES, len(messages), "images in one call")
    total = 0
    for number, image in enumerate(map(Image, messages), 1):
        try:
            total += image.pixel_count()
            limits.at_most(limits.CALL_PIXELS, total, "pixels in one call")
            yield image.rgb()
        except InvalidInputError as error:
            raise type(error)(f"{what} {number}: {error}") from None


def _checked_channel_count(pixels: Pixels) -> int:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise InvalidInputError(f"an image is rows x columns, or rows x columns x 3, not {pixels.shape}")
    return 1 if pixels.ndim == 2 else 3


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
    """Open a picture file within the limit on pixels, and turn Pillow's errors into the SDK's."""
    try:
        with PIL.Image.open(io.BytesIO(data), formats=FILE_FORMATS) as picture:
            limits.at_most(limits.IMAGE_PIXELS, picture.width * picture.height, "pixels in an image")
            yield picture
    except PIL.Image.DecompressionBombError:
        raise LimitError(f"the image is past the limit of {limits.IMAGE_PIXELS} pixels") from None
    except PIL.UnidentifiedImageError:
        raise InvalidInputError(
            f"the image cannot be decoded: it is none of {', '.join(FILE_FORMATS)}"
        ) from None
    except (OSError, ValueError, SyntaxError, TypeError) as error:
        raise InvalidInputError(f"the image cannot be decoded: {error}") from None


def _decompressed(array: sensors_pb2.PixelArray) -> Pixels:
    limits.at_most(limits.IMAGE_PIXELS, array.width * array.height, "pixels in an image")
    if array.type not in _DTYPES or array.channels not in (1, 3) or not array.width * array.height:
        raise InvalidInputError("a pixel array needs a size, a known element type, and 1 or 3 channels")
    dtype = _DTYPES[array.type]
    shape = (array.height, array.width) if array.channels == 1 else (array.height, array.width, 3)
    size = math.prod(shape) * dtype.itemsize
    limits.at_most(limits.IMAGE_BYTES, size, "bytes in a decoded image")
    try:
        # The read is bounded, because the size that the compressed data declares cannot be trusted.
        data = zstandard.ZstdDecompressor().stream_reader(array.zstd).read(size + 1)
    except zstandard.ZstdError as error:
        raise InvalidInputError(f"the image cannot be decoded: {error}") from None
    if len(data) != size:
        raise InvalidInputError(
            f"the image's data does not make {array.width}x{array.height} pixels of {dtype}"
        )
    return np.frombuffer(data, dtype).reshape(shape)
