"""Images as they travel: a picture file's bytes, or an array compressed without loss."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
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
Rgb = NDArray[np.uint8]

FILE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_ELEMENTS: dict[sensors_pb2.ElementType.ValueType, np.dtype[Any]] = {
    sensors_pb2.ELEMENT_TYPE_UINT8: np.dtype("u1"),
    sensors_pb2.ELEMENT_TYPE_UINT16: np.dtype("<u2"),
    sensors_pb2.ELEMENT_TYPE_FLOAT32: np.dtype("<f4"),
}
_ELEMENT_NAMES = {dtype: name for name, dtype in _ELEMENTS.items()}
_PLAIN_MODES = ("RGB", "L", "I;16", "I;16B", "F")


@dataclass(frozen=True)
class Image:
    """An encoded image. It is decoded, and so checked, only when its pixels are asked for."""

    message: sensors_pb2.Image = field(repr=False)

    @classmethod
    def from_file_bytes(cls, data: bytes) -> Image:
        return cls(sensors_pb2.Image(file=data))

    @classmethod
    def jpeg(cls, rgb: Rgb, quality: int = 90) -> Image:
        if rgb.dtype != np.uint8:
            raise InvalidInputError(f"a JPEG is made of uint8, not {rgb.dtype}")
        _channels(rgb)
        file = io.BytesIO()
        PIL.Image.fromarray(rgb).save(file, "JPEG", quality=quality)
        return cls.from_file_bytes(file.getvalue())

    @classmethod
    def lossless(cls, pixels: Pixels) -> Image:
        dtype = pixels.dtype.newbyteorder("<")
        if dtype not in _ELEMENT_NAMES:
            raise InvalidInputError(f"pixels are uint8, uint16 or float32, not {pixels.dtype}")
        array = sensors_pb2.PixelArray(
            channels=_channels(pixels),
            height=pixels.shape[0],
            width=pixels.shape[1],
            type=_ELEMENT_NAMES[dtype],
            zstd=zstandard.compress(pixels.astype(dtype, copy=False).tobytes(), 1),
        )
        return cls(sensors_pb2.Image(array=array))

    @property
    def byte_count(self) -> int:
        return self.message.ByteSize()

    @property
    def is_recognized(self) -> bool:
        """This is False if the image is empty, or is in an encoding that this release does not know."""
        return self.message.HasField("file") or self.message.array.type in _ELEMENTS

    def size(self) -> tuple[int, int]:
        """The width and height that `pixels` gives, from the header alone."""
        if self.message.HasField("array"):
            return self.message.array.width, self.message.array.height
        with _opened(self.message.file) as picture:
            # The base class's: a PNG's own method decodes the pixels, to look for a tag behind them.
            turn = PIL.Image.Image.getexif(picture).get(PIL.ExifTags.Base.Orientation)
            # Pillow itself swaps a TIFF's sides.
            is_on_side = turn in (5, 6, 7, 8) and picture.format != "TIFF"
            return picture.size[::-1] if is_on_side else picture.size

    def pixel_count(self) -> int:
        return math.prod(self.size())

    def pixels(self, enough: int | None = None) -> Pixels:
        """Rows by columns, by 3 if in colour. A JPEG of far more than `enough` pixels is decoded smaller."""
        if self.message.HasField("array"):
            return _unpacked(self.message.array)
        with _opened(self.message.file) as picture:
            if enough:
                scale = math.sqrt(enough / (picture.width * picture.height))
                picture.draft(None, (math.ceil(scale * picture.width), math.ceil(scale * picture.height)))
            PIL.ImageOps.exif_transpose(picture, in_place=True)
            pixels = np.asarray(picture if picture.mode in _PLAIN_MODES else picture.convert("RGB"))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    def rgb(self, enough: int | None = None) -> Rgb:
        pixels = self.pixels(enough)
        if pixels.dtype != np.uint8:
            raise InvalidInputError(f"a colour image has 8 bits a channel, but this one holds {pixels.dtype}")
        return pixels if pixels.ndim == 3 else np.stack([pixels] * 3, axis=-1)


def as_image(image: Image | Pixels) -> Image:
    return image if isinstance(image, Image) else Image.lossless(image)


def as_messages(images: Iterable[Image | Pixels] | Image | Pixels) -> list[sensors_pb2.Image]:
    """Encode several images, or one. An array is one image if it is rows by columns, or that by 3 or 4."""
    if isinstance(images, Image) or (
        isinstance(images, np.ndarray) and (images.ndim < 3 or images.shape[2:] in ((3,), (4,)))
    ):
        return [as_image(images).message]
    return [as_image(image).message for image in images]


def decoded_rgb(messages: Sequence[sensors_pb2.Image], what: str) -> Iterator[Rgb]:
    """Decode one call's images in turn, within the limits on a call. An error says which image it was."""
    limits.at_most(limits.CALL_IMAGES, len(messages), "images in one call")
    total = 0
    for number, image in enumerate(map(Image, messages), 1):
        try:
            total += image.pixel_count()
            limits.at_most(limits.CALL_PIXELS, total, "pixels in one call")
            yield image.rgb()
        except InvalidInputError as error:
            raise type(error)(f"{what} {number}: {error}") from None


def _channels(pixels: Pixels) -> int:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise InvalidInputError(f"an image is rows x columns, or rows x columns x 3, not {pixels.shape}")
    return 1 if pixels.ndim == 2 else 3


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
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


def _unpacked(array: sensors_pb2.PixelArray) -> Pixels:
    limits.at_most(limits.IMAGE_PIXELS, array.width * array.height, "pixels in an image")
    if array.type not in _ELEMENTS or array.channels not in (1, 3) or not array.width * array.height:
        raise InvalidInputError("a pixel array needs a size, a known element type, and 1 or 3 channels")
    dtype = _ELEMENTS[array.type]
    shape = (array.height, array.width) if array.channels == 1 else (array.height, array.width, 3)
    size = math.prod(shape) * dtype.itemsize
    limits.at_most(limits.IMAGE_BYTES, size, "bytes in a decoded image")
    try:
        # A bounded read: the size that the data claims for itself is not trusted.
        data = zstandard.ZstdDecompressor().stream_reader(array.zstd).read(size + 1)
    except zstandard.ZstdError as error:
        raise InvalidInputError(f"the image cannot be decoded: {error}") from None
    if len(data) != size:
        raise InvalidInputError(
            f"the image's data does not make {array.width}x{array.height} pixels of {dtype}"
        )
    return np.frombuffer(data, dtype).reshape(shape)
