"""The one path from an image to a network's input, for training and for prediction."""

from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

from stepsmith.data.images import viewing
from stepsmith.data.images.viewing import LARGEST_SIDE, THUMBNAIL_SIDE, ImageFile, Pixels
from stepsmith.errors import InputError

ImageSource: TypeAlias = str | PathLike[str] | Image.Image | NDArray[Any]


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True)

    height: int
    width: int
    channels: Literal[1, 3]
    invert: bool = False
    """Whether images on white are inverted, to match the convolutions' zero padding."""
    array_max: float = 255.0
    """White, in the dataset's own arrays."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def side(self) -> int:
        return max(self.height, self.width)

    def pixels(self, source: ImageSource) -> Pixels:
        """The image as a viewer shows it, at the network's size: [height, width, channels]."""
        if isinstance(source, str | PathLike):
            return self.read(source, name=str(source))
        if not isinstance(source, Image.Image):
            array = viewing.as_picture(np.asarray(source))
            source = viewing.from_array(array, viewing.white_of(array, self.array_max))
        stored_side = THUMBNAIL_SIDE if self.side <= THUMBNAIL_SIDE else LARGEST_SIDE
        return self.fit(*viewing.reduced(source, stored_side))

    def read(self, file: ImageFile, name: str) -> Pixels:
        try:
            with viewing.opened(file) as image:
                return self.pixels(image)
        except InputError as error:
            raise InputError(f"the image {name} {error}") from error

    def fit(self, stored: Pixels) -> Pixels:
        if stored.shape == self.shape:
            return stored
        image = Image.fromarray(viewing.as_picture(stored))
        image = image.convert("L" if self.channels == 1 else "RGB")
        resized = image.resize((self.width, self.height), Image.Resampling.LANCZOS)
        return np.asarray(resized).reshape(self.shape)

    def inverts(self, support: Pixels) -> bool:
        """Each support set decides for its queries, so one φ serves light and dark backgrounds."""
        return self.invert and viewing.is_on_paper(support)


def network_inputs(pixels: Pixels, inverted: bool) -> NDArray[np.float32]:
    return (255 - pixels if inverted else pixels).astype(np.float32) / np.float32(255)
