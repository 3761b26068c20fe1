"""Folders, archives and arrays as people have them."""

import io
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stepsmith.core.parts import PARTS
from stepsmith.data.images import viewing
from stepsmith.data.images.dataset import split_digest
from stepsmith.data.images.dataset_file import read_dataset
from stepsmith.data.ingest import limits
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.layout import AmbiguousLayoutError
from stepsmith.errors import DatasetUnavailableError, InputError, TooLargeError
from tests.support.images import class_files, encoded, names, npz, picture, tarred, written, zipped

LABELS = ["café", "кошка", "犬"]
CLEAN = class_files(LABELS)


def ingest(source, seed=0, folders=None):
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    index = build_dataset_file(source, out := io.BytesIO(), seed, folders)
    return index, read_dataset(out, index.facts.preprocessing)


def outcome(source):
    index, dataset = ingest(source)
    return index.facts, index.skipped, class_names(dataset), split_digest([dataset])


def class_names(dataset):
    return {part: [each.name for each in dataset.parts[part]] for part in PARTS}


def renamed(rename, files=CLEAN):
    return {rename(name): data for name, data in files.items()}


def with_unmarked_names(files, encoding):
    """`zipfile` marks every name that is not ASCII as UTF-8; other programs do not."""

    class Unmarked(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # noqa: N802
            return self.filename.encode(encoding), self.flag_bits

    return zipped({Unmarked(name): data for name, data in files.items()})


MACOS = renamed(lambda name: unicodedata.normalize("NFD", f"pets/{name}")) | {
    "pets/.DS_Store": b"\0\0\0\1Bud1",
    "pets/犬/._0.png": b"\0\5\x16\7",
    "pets/犬/Icon\r": b"",
    "__MACOSX/pets/犬/._0.png": b"\0\5\x16\7",
}
WINDOWS = renamed(lambda name: name.replace("/", "\\").replace("png", "PNG")) | {
    "犬\\Thumbs.db": b"\xd0\xcf",
    "desktop.ini": b"[.ShellClassInfo]",
    "犬\\": b"",
}
ARRAYS = np.stack([picture(label, number) for number in range(10) for label in LABELS])
FORMS = {
    "made on macOS": lambda _: with_unmarked_names(MACOS, "utf-8"),
    "made on Windows": lambda _: zipped(WINDOWS),
    "in another order": lambda _: zipped(dict(reversed(CLEAN.items()))),
    "wrapped twice": lambda _: zipped(renamed("data/train/{}".format)),
    "tar": lambda _: tarred(renamed("./{}".format), "w"),
    "tar.gz from macOS": lambda _: tarred(MACOS),
    "tar.xz": lambda _: tarred(CLEAN, "w:xz"),
    "folder": lambda folder: written(folder, MACOS),
    "npz": lambda _: npz(images=ARRAYS, labels=LABELS * 10),
    "npz of floats": lambda _: npz(
        images=ARRAYS[..., None] / 255, labels=[[x] for x in LABELS] * 10
    ),
    "npz that overshoots": lambda _: npz(
        images=np.where(ARRAYS, ARRAYS / 255, -0.02), labels=LABELS * 10
    ),
    "npz of 8 bits in 16": lambda _: npz(images=ARRAYS.astype(np.uint16), labels=LABELS * 10),
    "PNGs of 8 bits in 16": lambda _: zipped(
        {f"{LABELS[n % 3]}/{n}.png": encoded(x.astype(np.uint16)) for n, x in enumerate(ARRAYS)}
    ),
    "npz from PyTorch": lambda _: npz(
        images=np.stack([ARRAYS] * 3, 1).astype(int), labels=[x.encode() for x in LABELS] * 10
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dataset_as_a_clean_zip(form, tmp_path):
    assert outcome(FORMS[form](tmp_path)) == outcome(zipped(CLEAN))


def test_names_in_the_windows_code_page_are_read():
    _, dataset = ingest(with_unmarked_names(class_files(["café", "thé"]), "cp437"))
    assert class_names(dataset)["test"] == ["café", "thé"]


def test_few_classes_are_split_by_example():
    facts = ingest(zipped(CLEAN))[0].facts
    assert (facts.classes, facts.examples, facts.unseen_classes) == (3, 30, False)
    assert [facts.splits[part].examples for part in PARTS] == [18, 6, 6]


@given(sizes=st.lists(st.integers(1, 6), min_size=2, max_size=12), seed=st.integers(0, 9))
def test_a_split_loses_no_image_and_keeps_groups_together(sizes, seed):
    labels = [f"group{n}/{name}" for n, size in enumerate(sizes) for name in names(size)]
    index, dataset = ingest(zipped(class_files(labels, 3)), seed, "separate")
    assert sum(len(each.images) for part in PARTS for each in dataset.parts[part]) == 3 * sum(sizes)
    groups = [{each.group for each in dataset.parts[part]} for part in PARTS]
    if index.facts.unseen_classes:
        assert sum(map(len, groups)) == len(sizes)
        assert min(len(dataset.parts[part]) for part in PARTS) >= 5
    else:
        assert list(class_names(dataset).values()) == [sorted(labels)] * 3


def test_many_classes_are_split_by_class_as_the_seed_says():
    content = zipped(class_files(names(30), 2))
    (index, first), (_, again), (_, other) = (ingest(content, seed) for seed in (0, 0, 1))
    assert index.facts.unseen_classes
    assert [len(first.parts[part]) for part in PARTS] == [18, 6, 6]
    assert class_names(first) == class_names(again) != class_names(other)


@pytest.mark.parametrize(
    "folders",
    [
        ("train/", "val/", "test/"),
        ("set/Train/", "set/VALID/", "set/Test/"),
        ("seg_train/seg_train/", "validation/", "seg_test/seg_test/"),
        ("train/images/", "val_set/val/", "Test/test/"),
        ("project/data/train/", "project/data/val/", "project/data/test/"),
        ("train/", "dev/", "eval/"),
        ("train/", "eval/", "test/"),
        ("train/", "test/", "hold-out/"),
        ("base/", "val/", "novel/"),
        ("metatrain/", "metaval/", "metatest/"),
        ("train2017/", "val2017/", "test_seen/"),
        ("entraînement/", "Validación/", "测试集/"),
    ],
)
def test_given_splits_are_kept(folders):
    files = {"project/docs/figure.png": encoded(picture("figure", 0))}
    for under, labels in zip(folders, ["abc", "de", "fg"], strict=True):
        files |= class_files(labels, 2, under)
    index, dataset = ingest(zipped(files))
    assert list(class_names(dataset).values()) == [list("abc"), list("de"), list("fg")]
    assert index.facts.unseen_classes


@pytest.mark.parametrize(
    "layout",
    ["{part}/{label}/{file}", "{label}/{part}/{file}", "{part}_{label}/{file}"],
    ids=["above", "below", "in one name"],
)
@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        *(("train", name) for name in ("test", "val", "eval", "dev", "holdout", "HeldOut")),
        ("trainset", "testset"),
        ("TrainImages", "TestImages"),
        ("TRAININGDATA", "VALIDATIONDATA"),
        ("images_background", "images_evaluation"),
    ],
)
def test_two_folders_that_share_classes_get_validation_from_the_training_images(
    layout, train, held_out
):
    files = class_files("ab", 10, f"{train}/") | class_files("ab", 3, f"{held_out}/", first=10)
    fields = ("part", "label", "file")
    files = renamed(
        lambda name: layout.format(**dict(zip(fields, name.split("/"), strict=True))), files
    )
    facts = ingest(zipped(files))[0].facts
    assert [facts.splits[part].examples for part in PARTS] == [16, 4, 6]
    assert (facts.classes, facts.unseen_classes) == (2, False)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_images/train/", "test_images/test/"),
        ("train/images/", "test/"),
        ("x/train/", "x/test/"),
    ],
)
@pytest.mark.parametrize("test_labels", ["ab", "AB"])
def test_shared_classes_are_never_called_unseen_however_they_are_wrapped(train, test, test_labels):
    files = class_files("ab", 6, train) | class_files(test_labels, 2, test, first=6)
    facts = ingest(zipped(files | {"docs/figure.png": encoded(picture("figure", 0))}))[0].facts
    assert (facts.splits["test"].examples, facts.unseen_classes) == (4, False)


def by_day(*days):
    return {
        name: data
        for number, day in enumerate(days)
        for name, data in class_files(names(6), 2, f"{day}/", first=2 * number).items()
    }


@pytest.mark.parametrize(
    "days", [("day0", "day1", "day2"), ("train", "kept_aside"), ("train/a", "train/b", "test/c")]
)
def test_the_same_names_in_several_folders_are_never_doubled_unsaid(days):
    readings = rf"/class00'.*`merge`.*\(6 classes\).*`separate`.*\({6 * len(days)} classes\)"
    with pytest.raises(AmbiguousLayoutError, match=readings):
        ingest(zipped(by_day(*days)))


def test_folders_of_the_same_name_are_merged_or_kept_apart_as_the_user_says():
    files = renamed(lambda name: name.replace("1/class", "1/Class"), by_day("day0", "day1", "day2"))
    merged, separate = (ingest(zipped(files), folders=each)[0] for each in ("merge", "separate"))
    assert merged.facts == ingest(zipped(class_files(names(6), 6)))[0].facts
    assert (separate.facts.classes, separate.facts.unseen_classes) == (18, True)
    with pytest.raises(InputError, match="'merge' or 'separate', not 'both'"):
        ingest(zipped(files), folders="both")


def test_a_folder_of_the_same_name_inside_every_class_is_no_question():
    assert ingest(zipped(class_files(["cat/images", "dog/images"])))[0].facts.classes == 2


def test_letter_case_tells_classes_apart_only_within_a_part():
    files = class_files(["Cat", "A", "a"], 6, "train/")
    _, dataset = ingest(zipped(files | class_files(["cat", "A", "a"], 2, "test/", first=6)))
    assert list(class_names(dataset).values()) == [["A", "Cat", "a"]] * 3


@pytest.mark.parametrize("folder", ["test", "test/unknown", "test/test"])
def test_a_test_folder_without_labels_is_skipped(folder):
    index, _ = ingest(zipped(class_files("ab", 10, "train/") | class_files([folder], 3)))
    assert [index.facts.splits[part].examples for part in PARTS] == [12, 4, 4]
    assert len(index.skipped) == 3


def test_a_dataset_that_has_grown_tests_on_nearly_no_image_that_trained_before():
    before, after = (ingest(zipped(class_files("ab", count)))[1] for count in (50, 55))
    trained, tested = (
        {image.tobytes() for each in classes for image in each.images}
        for classes in (before.parts["train"], after.parts["test"])
    )
    assert not trained & tested


def test_classes_called_train_and_test_tube_are_classes():
    _, dataset = ingest(zipped(class_files(["car", "test tube", "train"])))
    assert class_names(dataset)["train"] == ["car", "test tube", "train"]


def test_an_image_in_two_splits_never_reaches_training():
    files = class_files("ab", 10, "train/") | class_files("ab", 3, "test/", first=10)
    files["train/b/copy.bmp"] = encoded(picture("a", 10), "BMP")
    index, dataset = ingest(zipped(files))
    (skipped,) = index.skipped
    assert (skipped.path, "test/a/10.png" in skipped.reason) == ("train/b/copy.bmp", True)
    holders = [
        part
        for part in PARTS
        for each in dataset.parts[part]
        if (each.images[..., 0] == picture("a", 10)).all(axis=(1, 2)).any()
    ]
    assert holders == ["test"]


def test_copies_count_once_and_are_listed():
    index, dataset = ingest(zipped(CLEAN | renamed(lambda name: name.replace(".", " copy."))))
    assert (index.facts.examples, len(index.skipped)) == (30, 30)
    assert split_digest([dataset]) == outcome(zipped(CLEAN))[-1]


def test_what_cannot_be_used_is_listed_with_its_reason_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(viewing, "MAX_IMAGE_PIXELS", 1000)
    link = tarfile.TarInfo("犬/link.png")
    link.type, link.linkname = tarfile.SYMTYPE, "0.png"
    good = encoded(picture("other", 0))
    odd = {
        "犬/notes.txt": (b"good dog", "not a PNG"),
        "犬/empty.jpg": (b"", "not a PNG"),
        "犬/cut.png": (good[:-60], "cannot be read"),
        "犬/drawing.eps": (encoded(picture("other", 0), "EPS"), "not a PNG"),
        "犬/huge.png": (encoded(np.zeros((40, 40), np.uint8)), "pixels"),
        "犬/.ipynb_checkpoints/0.png": (good, "hidden"),
        "preview.png": (good, "not in the folder of a class"),
        "../outside/0.png": (good, "leads out"),
        "/absolute/0.png": (good, "leads out"),
    }
    content = tarred(CLEAN | {name: data for name, (data, _) in odd.items()} | {link: b""})
    facts, skipped, *rest = outcome(content)
    reasons = {each.path: each.reason for each in skipped}
    assert "link" in reasons.pop("犬/link.png")
    assert reasons.keys() == odd.keys()
    assert all(cause in reasons[name] for name, (_, cause) in odd.items())
    assert (facts, [], *rest) == outcome(zipped(CLEAN))


def test_training_sees_what_predict_sees_whatever_the_size_and_mode(tmp_path):
    rng, files = np.random.default_rng(0), {}
    forms = [("JPEG", "RGB"), ("WEBP", "RGBA"), ("TIFF", "CMYK"), ("PPM", "L"), ("PNG", "P")]
    for number in range(20):
        format, mode = forms[number % 5]
        image = Image.fromarray(rng.integers(0, 256, (*rng.integers(20, 500, 2), 3), np.uint8))
        files[f"{number % 2}/{number}.img"] = encoded(image.convert(mode), format)
    index, dataset = ingest(written(tmp_path, files))
    assert (index.skipped, dataset.preprocessing.shape) == ([], (32, 32, 3))
    stored = {x.tobytes() for part in PARTS for each in dataset.parts[part] for x in each.images}
    assert stored == {dataset.preprocessing.pixels(tmp_path / name).tobytes() for name in files}


def test_images_whose_label_is_nan_are_skipped():
    index, dataset = ingest(npz(images=ARRAYS, labels=[0, 1, np.nan] * 10))
    assert class_names(dataset)["train"] == ["0.0", "1.0"]
    assert ["no label" in each.reason for each in index.skipped] == [True] * 10


def test_ink_on_paper_is_inverted():
    on_paper = np.pad(ARRAYS, [(0, 0), (1, 1), (1, 1)], constant_values=255)
    assert ingest(npz(images=on_paper, labels=LABELS * 10))[1].preprocessing.invert
    assert not ingest(zipped(CLEAN))[1].preprocessing.invert


def with_a_password(content):
    at = content.index(b"PK\1\2") + 8
    return content[:at] + bytes([content[at] | 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a zip, tar or npz"),
        (zipped(CLEAN)[:-30], "cut short"),
        (tarred(CLEAN)[:-200], "cut short"),
        (tarred(CLEAN, "w")[: 25 * 1024], "cut short"),
        (with_a_password(zipped(CLEAN)), "password"),
        (zipped({}), "at least 2 classes"),
        (zipped(renamed(lambda name: name.replace("/", "_"))), "not in the folder of a class"),
        (zipped(class_files(["train", "test"])), "one folder for each class"),
        (npz(x=ARRAYS, y=LABELS * 10), r"`images` and `labels`; it has \['x', 'y'\]"),
        (npz(images=ARRAYS, labels=LABELS), "each of 30 images"),
        (npz(images=ARRAYS.reshape(30, -1), labels=LABELS * 10), "height, width"),
        (npz(images=ARRAYS / 90 - 1, labels=LABELS * 10), r"^an.*not from -1 to 0.9.*\+ 1\) / 2"),
        (npz(images=ARRAYS * np.uint16(4), labels=LABELS * 10), "16 bits but reaches only"),
        (npz(images=ARRAYS - 300.0, labels=LABELS * 10), "values run from 0"),
        (npz(images=ARRAYS, labels=np.array(LABELS * 10, object)), "allow_pickle=False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_dataset_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        ingest(content)


@given(data=st.data(), form=st.sampled_from(["made on Windows", "tar.gz from macOS", "npz"]))
def test_a_damaged_archive_is_refused_or_read_but_never_crashes(data, form):
    content = bytearray(FORMS[form](None))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        index, _ = ingest(bytes(content))
    except InputError:
        return
    assert index.facts.examples >= 29


@pytest.mark.parametrize("form", ["made on Windows", "tar.xz", "npz", "folder"])
@pytest.mark.parametrize(
    ("limit", "unit"),
    [("MAX_ENTRIES", "entries"), ("MAX_UNPACKED_BYTES", "bytes"), ("MAX_TOTAL_PIXELS", "pixels")],
)
def test_a_dataset_past_a_limit_is_refused_before_any_image_is_decoded(
    form, limit, unit, monkeypatch, tmp_path
):
    source = FORMS[form](tmp_path)
    monkeypatch.setattr(
        limits, "MAX_ARRAY_BYTES" if (form, unit) == ("npz", "bytes") else limit, 29
    )
    monkeypatch.delattr(viewing, "reduced")
    with pytest.raises(TooLargeError, match=f"more than 29 {unit}"):
        ingest(source)


@pytest.mark.parametrize("place", [5, -3, -20])
def test_a_damaged_dataset_file_is_noticed(place):
    index = build_dataset_file(io.BytesIO(zipped(CLEAN)), out := io.BytesIO())
    out.getbuffer()[place] ^= 0xFF
    with pytest.raises(DatasetUnavailableError, match="damaged"):
        read_dataset(out, index.facts.preprocessing)
