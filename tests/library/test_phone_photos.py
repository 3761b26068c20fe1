"""HEIC, AVIF and MPO files, and what lies beside them, as phones save them."""

import io
import struct
import zipfile

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms

from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.packing import pack_folder
from stepsmith.errors import InputError
from tests.support.images import class_files, encoded, smooth, tarred, written, zipped

PHOTO = smooth(0, 96).resize((96, 64))
SEEN = Preprocessing(height=16, width=24, channels=3)
_FAST = {"preset": "ultrafast", "x265:pools": "none"}


def heic(*images, **options):
    """It is written without the plug-in, which stepsmith must register by itself."""
    file = pillow_heif.HeifFile()
    for image in images:
        file.add_from_pillow(image)
    options = {"quality": 90, "chroma": 444, "enc_params": dict(_FAST)} | options
    file.save(content := io.BytesIO(), **options)
    return content.getvalue()


def avif(image, **options):
    return encoded(image, "AVIF", **{"quality": 90, "subsampling": "4:4:4", "speed": 10} | options)


WRITERS = pytest.mark.parametrize("write", [heic, avif])


def seen(content):
    return SEEN.read(io.BytesIO(content), "photo")


def assert_shows(content, image, levels=5):
    np.testing.assert_allclose(seen(content), SEEN.pixels(image).astype(int), atol=levels)


def with_nclx(content, primaries, transfer):
    first, *boxes = content.split(b"colrnclx")
    numbers = struct.pack(">HH", primaries, transfer)
    return b"colrnclx".join([first, *(numbers + box[4:] for box in boxes)])


def in_ten_bits(image):
    deep = np.asarray(image).astype("<u2") * 257
    mode = "I;16" if image.mode == "L" else "RGB;16"
    options = {"quality": 90, "chroma": 444, "enc_params": dict(_FAST)}
    pillow_heif.encode(mode, image.size, deep.tobytes(), content := io.BytesIO(), **options)
    assert pillow_heif.open_heif(content).info["bit_depth"] == 10
    return content.getvalue()


STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@WRITERS
@pytest.mark.parametrize("orientation", STORED_AS)
def test_a_turn_that_the_container_and_exif_both_state_is_made_once(write, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "Phone"
    content = write(PHOTO.transpose(STORED_AS[orientation]), exif=exif.tobytes())
    assert b"irot" in content or b"imir" in content
    assert_shows(content, PHOTO)


FORMS = {
    "tiles and a thumbnail": lambda: heic(PHOTO, tile_size=64, thumbnails=[32]),
    "a burst": lambda: heic(smooth(1, 64), PHOTO, smooth(2, 64), primary_index=1),
    "ten bits": lambda: in_ten_bits(PHOTO),
    "HEIC of the general brand": lambda: heic(PHOTO).replace(b"ftypheix", b"ftypmif1"),
    "AVIF of the general brand": lambda: avif(PHOTO).replace(b"ftypavif", b"ftypmif1"),
    "moving AVIF": lambda: avif(PHOTO, save_all=True, append_images=[PHOTO.rotate(180)]),
    "MPO": lambda: encoded(
        PHOTO, "MPO", save_all=True, append_images=[smooth(1)], quality=95, subsampling=0
    ),
    "JPEG with a video after it": lambda: (
        encoded(PHOTO, "JPEG", quality=95, subsampling=0) + b"\0\0\0\x14ftypmp42" + bytes(99)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_its_main_image(form):
    assert_shows(FORMS[form](), PHOTO)


def test_grey_in_ten_bits_keeps_its_levels():
    assert_shows(in_ten_bits(PHOTO.convert("L")), PHOTO.convert("L"))


@WRITERS
def test_what_is_transparent_becomes_white_but_a_depth_map_hides_nothing(write):
    sticker = PHOTO.copy()
    sticker.putalpha(smooth(3).convert("L").resize(PHOTO.size))
    assert_shows(content := write(sticker), sticker)
    if write is heic:
        # HEVC's first kind of auxiliary picture is alpha, and its second is depth.
        assert_shows(content.replace(b"2015:auxid:1", b"2015:auxid:2"), PHOTO)


@WRITERS
def test_an_icc_profile_is_applied(write):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")
    content = write(Image.merge("RGB", PHOTO.split()[::-1]), icc_profile=swapped)
    assert_shows(content, PHOTO)


def tiled_heic(image):
    return heic(image, tile_size=64, save_nclx_profile=True, color_primaries=1)


@pytest.mark.parametrize("write", [heic, tiled_heic, avif])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "shown"),
    [
        (12, 13, (187, 105, 62), (200, 100, 50)),
        (9, 16, (148, 148, 148), (254, 254, 254)),
        (9, 16, (108, 108, 108), (124, 124, 124)),
        (9, 18, (96, 96, 96), (117, 117, 117)),
        (1, 1, (200, 100, 50), (200, 100, 50)),
    ],
    ids=["Display P3", "PQ white", "PQ grey", "HLG grey", "BT.709"],
)
def test_colours_that_are_named_by_numbers_become_srgb(write, primaries, transfer, stored, shown):
    content = with_nclx(write(Image.new("RGB", PHOTO.size, stored)), primaries, transfer)
    assert_shows(content, Image.new("RGB", PHOTO.size, shown), levels=3)
    with Image.open(io.BytesIO(content)) as image:
        np.testing.assert_array_equal([SEEN.pixels(image), SEEN.pixels(image)], [seen(content)] * 2)


@WRITERS
@pytest.mark.parametrize("kept", [0.02, 0.2, 0.7, 0.99])
def test_a_file_that_is_cut_short_is_refused(write, kept):
    content = write(PHOTO)
    with pytest.raises(InputError, match=r"the image photo (.*is damaged|cannot be read: .*\S)\Z"):
        seen(content[: int(kept * len(content))])


@WRITERS
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 16_000])
def test_a_file_past_the_pixel_limit_is_refused_by_its_header(write, side):
    content = write(PHOTO)
    at = content.index(b"ispe") + 8
    with pytest.raises(InputError, match="has more than 80,000,000 pixels"):
        seen(content[:at] + struct.pack(">II", side, side) + content[at + 8 :])


def ingested(source):
    return build_dataset_file(io.BytesIO(source) if type(source) is bytes else source, io.BytesIO())


def test_a_photo_and_its_copies_in_other_formats_are_one_image():
    files = {}
    for number in range(3):
        photo, name = smooth(number, 64), f"{number % 2}/IMG_{number}"
        files[f"{name}.HEIC"] = heic(photo, quality=40, chroma=420)
        files[f"{name}.avif"] = avif(photo, quality=50, subsampling="4:2:0")
        files[f"{name}.JPG"] = encoded(photo, "JPEG", quality=90)
    index = ingested(zipped(files))
    assert index.facts.examples == 3
    assert ["is the same image as" in each.reason for each in index.skipped] == [True] * 6


def test_edits_and_live_videos_are_passed_over_and_stay_on_the_machine(tmp_path):
    clean = class_files("ab", 3) | {"a/IMG_0001.HEIC": heic(PHOTO)}
    beside = dict.fromkeys(["a/IMG_0001.MOV", "a/IMG_O0001.AAE", "b/IMG_0001.MOV"], b"other")
    files = beside | clean
    for source in (zipped(files), tarred(files), written(tmp_path, files)):
        index = ingested(source)
        assert index.facts == ingested(zipped(clean)).facts
        assert [(x.path, x.reason) for x in index.skipped] == [("b/IMG_0001.MOV", "is a video")]
    assert pack_folder(tmp_path, packed := io.BytesIO()) == index.skipped
    assert sorted(zipfile.ZipFile(packed).namelist()) == sorted(clean)
