import numpy as np
import pytest
from PIL import Image

from stepsmith.data.preprocessing import Preprocessing
from stepsmith.errors import InputError

PREPROCESSING = Preprocessing(height=4, width=6, channels=1)
GREY = np.random.default_rng(0).integers(0, 256, (8, 12), np.uint8)


def saved(image, path, **options):
    image.save(path, **options)
    return path


def rotated_by_the_camera(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(np.rot90(GREY)), folder / "a.png", exif=exif)


FORMS = {
    "PIL": lambda _: Image.fromarray(GREY),
    "path": lambda folder: str(saved(Image.fromarray(GREY), folder / "ä 字.png")),
    "RGB file": lambda folder: saved(Image.fromarray(GREY).convert("RGB"), folder / "a.bmp"),
    "16-bit file": lambda folder: saved(
        Image.fromarray(GREY.astype(np.uint16) * 257), folder / "a.png"
    ),
    "rotated file": rotated_by_the_camera,
    "ink on transparency": lambda _: np.stack([*[np.zeros_like(GREY)] * 3, 255 - GREY], -1),
    "one channel": lambda _: GREY[..., None],
    "floats to 1": lambda _: GREY / 255,
    "floats to 255": lambda _: GREY.astype(np.float32),
    "nested lists": lambda _: GREY.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_same_pixels(form, tmp_path):
    np.testing.assert_array_equal(
        PREPROCESSING.pixels(FORMS[form](tmp_path)), PREPROCESSING.pixels(GREY)
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (GREY - 128.0, "not from -"),
        (np.full((2, 2), np.nan), "not from nan"),
        (GREY.ravel(), r"shape \(96,\)"),
        ("missing.png", "cannot read the image missing.png"),
        (__file__, "cannot read the image"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        PREPROCESSING.pixels(source)
