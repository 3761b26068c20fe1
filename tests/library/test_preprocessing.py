import numpy as np
import pytest
from PIL import Image, ImageCms

from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.errors import InputError

PREPROCESSING = Preprocessing(height=4, width=6, channels=1)
GREY = np.random.default_rng(0).integers(0, 256, (8, 12), np.uint8)


def saved(image, path, **options):
    image.save(path, **options)
    return path


def rotated_by_the_camera(folder, name="a.png"):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(np.rot90(GREY)), folder / name, exif=exif)


FORMS = {
    "PIL": lambda _: Image.fromarray(GREY),
    "path": lambda folder: str(saved(Image.fromarray(GREY), folder / "ä 字.png")),
    "RGB file": lambda folder: saved(Image.fromarray(GREY).convert("RGB"), folder / "a.bmp"),
    "16-bit file": lambda folder: saved(
        Image.fromarray(GREY.astype(np.uint16) * 257), folder / "a.png"
    ),
    "8 bits in 16": lambda _: GREY.astype(np.uint16),
    "16-bit PGM": lambda folder: saved(
        Image.fromarray(GREY.astype(np.uint16) * 257), folder / "a.pgm"
    ),
    "16-bit TIFF": lambda folder: saved(
        Image.fromarray(GREY.astype(">u2") * 257), folder / "a.tif"
    ),
    "float TIFF": lambda folder: saved(Image.fromarray(GREY / np.float32(255)), folder / "a.tif"),
    "CMYK TIFF": lambda folder: saved(Image.fromarray(GREY).convert("CMYK"), folder / "a.tif"),
    "palette": lambda folder: saved(Image.fromarray(GREY).convert("P"), folder / "a.gif"),
    "WebP": lambda folder: saved(Image.fromarray(GREY), folder / "a.webp", lossless=True),
    "grey and alpha": lambda folder: saved(
        Image.fromarray(np.stack([0 * GREY, 255 - GREY], -1)), folder / "a.png"
    ),
    "rotated TIFF": lambda folder: rotated_by_the_camera(folder, "a.tif"),
    "channels first": lambda _: np.stack([GREY] * 3),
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


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")
    colour, red = Preprocessing(height=1, width=1, channels=3), Image.new("RGB", (2, 2), "red")
    for profile, shown in [(swapped, [0, 0, 255]), (b"no profile", [255, 0, 0])]:
        pixels = colour.pixels(saved(red, tmp_path / "a.png", icc_profile=profile))
        np.testing.assert_allclose(pixels.ravel(), shown, atol=3)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (GREY - 128.0, "not from -"),
        (np.full((2, 2), np.nan), "not from nan"),
        (GREY.ravel(), r"shape \(96,\)"),
        ("missing.png", "the image missing.png cannot be read: No such file"),
        (__file__, "is not a PNG"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        PREPROCESSING.pixels(source)
