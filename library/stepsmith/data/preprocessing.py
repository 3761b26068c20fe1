"""The one path from an image to a network's input, for training and for prediction."""

from os import PathLike
from typing import IO, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict

from stepsmith.errors import InputError

Pixels: TypeAlias = NDArray[np.uint8]
ImageSource: TypeAlias = str | PathLike[str] | Image.Image | NDArray[Any]


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True)

    height: int
    width: int
    channels: Literal[1, 3]
    invert: bool = False
    """For dark ink on white paper: the background then matches the convolutions' zero padding."""
    array_max: float = 255.0
    """White, in the dataset's own arrays."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def pixels(self, source: ImageSource) -> Pixels:
        """The image as a viewer shows it, at the network's size: [height, width, channels]."""
        if isinstance(source, str | PathLike):
            return self.read(source, name=str(source))
        image = source if isinstance(source, Image.Image) else self._from_array(np.asarray(source))
        image = _as_viewed(image).convert("L" if self.channels == 1 else "RGB")
        resized = image.resize((self.width, self.height), Image.Resampling.LANCZOS)
        return np.asarray(resized).reshape(self.shape)

    def read(self, file: str | PathLike[str] | IO[bytes], name: str) -> Pixels:
        try:
            with Image.open(file) as image:
                return self.pixels(image)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read the image {name}: {error}") from error

    def inputs(self, pixels: Pixels) -> NDArray[np.float32]:
        return (255 - pixels if self.invert else pixels).astype(np.float32) / np.float32(255)

    def _from_array(self, array: NDArray[Any]) -> Image.Image:
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
        if not is_picture or not array.size or array.dtype.kind not in "biuf":
            raise InputError(
                "an image array holds numbers as [height, width] or [height, width, 1, 3 or 4], "
                f"not {array.dtype} of shape {array.shape}"
            )
        if array.dtype in (np.uint8, np.uint16):
            white = float(np.iinfo(array.dtype).max)
        else:
            white = 1.0 if array.max() <= 1 else self.array_max
        if not (array.min() >= 0 and array.max() <= white):
            raise InputError(
                f"an image array runs from 0 to 1 or to {self.array_max:g}, "
                f"not from {array.min():g} to {array.max():g}"
            )
        return Image.fromarray(np.round(array * (255 / white)).astype(np.uint8))


def _as_viewed(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits; Pillow's own conversion would clip them
        return Image.fromarray(np.round(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
