"""No job tests on what its φ has seen, and a weights file gives none of that away."""

import hashlib
import io
import json

import numpy as np
import pytest
from PIL import Image

import stepsmith
from stepsmith.core.parts import PARTS
from stepsmith.data.images import dataset_file
from stepsmith.data.images.dataset import split_digest
from stepsmith.data.images.pictures import append_picture
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.errors import InputError
from stepsmith.formats import tensor_file
from stepsmith.formats.checkpoint import TrainingState
from stepsmith.formats.weights import Weights
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.resources.local import LocalResources
from tests.library.test_copies import sign
from tests.released.recipes import DIGITS, RELEASE
from tests.support.images import encoded, noise, npz, smooth, written, zipped
from tests.support.specs import few_shot, optimizer

IMAGES = np.stack([np.asarray(smooth(number, 32).convert("L")) for number in range(400)])
FORMS = {
    "the same": lambda image: encoded(image),
    "re-encoded": lambda image: encoded(image, "JPEG"),
    "smaller": lambda image: encoded(Image.fromarray(image).resize((16, 16))),
    "larger": lambda image: encoded(Image.fromarray(image).resize((75, 75)), "JPEG"),
}


def files(numbers, classes=5, form="the same", under=""):
    return {f"{under}kind{n % classes}/{n}.img": FORMS[form](IMAGES[n]) for n in numbers}


def upload(content, seed=0):
    build_dataset_file(io.BytesIO(zipped(content)), out := io.BytesIO(), seed)
    return out


def released_upload(parts, unseen_classes=False):
    """As 0.1.0 stored it, from each part's images by class, with any copies left in."""
    out, stored = io.BytesIO(), {}
    for part, classes in parts.items():
        stored[part] = [
            (name, name, [append_picture(out, x[..., None]) for x in images])
            for name, images in classes.items()
        ]
    facts = dataset_file.read_index(upload(files(range(100), 2))).facts
    facts.unseen_classes = unseen_classes
    index = dataset_file.Index(format_version=1, facts=facts, skipped=[], parts=stored)
    dataset_file.append_index(out, index)
    return out


class Job(LocalResources):
    """A job on uploads, as far as it goes before it trains."""

    def __init__(self, *uploads, earlier=None, make=few_shot, must_finish=False, **changes):
        super().__init__({"earlier": Weights.from_bytes(earlier)} if earlier else None)
        self.must_finish = must_finish
        names = [f"upload{place}" for place in range(len(uploads))]
        for name, file in zip(names, uploads, strict=True):
            self._files[name] = file, dataset_file.read_index(file)
        task = {"dataset": (*names, "digits")[0], "extra_datasets": names[1:]}
        task |= {"ways": 2, "shots": 1, "queries": 3}
        spec = make(task={"datasets": names} if make is optimizer else task)
        spec = parse_spec(spec | changes | {"init_from": earlier and "earlier"}, self)
        run = run_of(spec, resources=self)
        self.family, provenance = run.study.family, run.study.provenance
        self.datasets = (
            [*self.family._draw.datasets.values()] if make is optimizer else self.family.datasets
        )
        self.caveats, self.is_new = " ".join(provenance.caveats), provenance.unseen_classes
        self.is_in_doubt = provenance.classes_in_doubt
        self.weights = run.weights(TrainingState(1, {}, {})).to_bytes()

    def numbers(self, *parts, dataset=0):
        """Which of `IMAGES` these parts hold."""
        classes = [each for part in parts for each in self.datasets[dataset].parts[part]]
        flat = IMAGES.reshape(len(IMAGES), -1).astype(np.float32)
        images = np.concatenate([each.images for each in classes]).reshape(-1, flat.shape[1])
        return set((np.square(flat).sum(1) - 2 * (images @ flat.T)).argmin(1).tolist())


@pytest.mark.parametrize("form", FORMS)
def test_another_split_of_the_same_images_tests_only_on_those_that_phi_never_saw(form):
    first = Job(upload(files(range(400)), seed=1))
    second = Job(upload(files(range(400), form=form)), earlier=first.weights)
    tested, validated = second.numbers("test"), second.numbers("validation")
    assert tested <= first.numbers("test")
    assert not validated & first.numbers("train")
    assert validated & first.numbers("validation")
    assert f"{80 - len(tested)} of the 80 test images of local dataset 1 were" in second.caveats
    queries = len(second.family.episode("test", 0).queries.labels) // 2
    assert (queries < 3) == (
        f"have {queries} queries for each class instead of 3" in second.caveats
    )


def test_the_same_split_and_new_images_are_tested_whole():
    data = upload(files(range(200)))
    first = Job(data)
    again = Job(data, earlier=Job(data, earlier=first.weights).weights)
    assert (again.numbers("test"), again.caveats) == (first.numbers("test"), "")
    assert len(again.weights) < len(first.weights) + 100  # The same marks are kept once.
    assert Job(upload(files(range(200, 400))), earlier=first.weights).caveats == ""


@pytest.mark.parametrize("make", [few_shot, optimizer])
def test_what_an_ancestor_saw_is_refused_as_a_test(make):
    first = Job(upload(files(range(100))), make=make)
    second = Job(upload(files(range(100, 200))), earlier=first.weights, make=make)
    seen = files(first.numbers("train", "validation"), form="re-encoded", under="test/")
    third = upload(seen | files(range(200, 400), under="train/"))
    with pytest.raises(InputError, match=r"seen 80 of the 80 test images.*Use new images"):
        Job(third, earlier=second.weights, make=make)


def test_classes_are_called_new_only_where_their_images_show_it():
    first = Job(upload(files(range(400), 40), seed=1))
    resplit = files(range(400), 40, under="test/") | {
        f"train/other{n % 10}/{n}.png": encoded(noise(n, 32)) for n in range(100)
    }
    second = Job(upload(resplit), earlier=first.weights)
    assert (second.is_new, second.numbers("test")) == (True, first.numbers("test"))
    other = {f"kind{n % 20}/{n}.png": encoded(noise(n, 32)) for n in range(200)}
    third = Job(upload(other), earlier=first.weights)
    assert (third.is_new, "class names its file does not keep" in third.caveats) == (False, True)
    assert (second.is_in_doubt, third.is_in_doubt) == (False, True)
    assert Job(upload(other), earlier=Job().weights).is_new  # Built-in names are no secret.


def test_images_that_phi_saw_in_a_built_in_dataset_are_not_tested_from_a_folder():
    digits = np.round(DIGITS.images[:500] * 255 / 16).astype(np.uint8)
    folder = {f"{n % 2}/{n}.jpg": encoded(x, "JPEG", quality=90) for n, x in enumerate(digits)}
    first = Job()
    tested = Job(upload(folder), earlier=first.weights).datasets[0].parts["test"]
    unseen = np.concatenate([each.images for each in first.datasets[0].parts["test"]])
    for image in np.concatenate([each.images for each in tested]):
        assert np.abs(unseen - 1.0 * image).mean((1, 2, 3)).min() < 5


def test_an_extra_dataset_trains_on_no_copy_of_what_is_held_out():
    job = Job(upload(files(range(100))), upload(files(range(400), form="larger")))
    assert len(job.numbers("validation", "test")) == 40
    assert not job.numbers("validation", "test") & job.numbers("train", dataset=1)
    assert f"{240 - len(job.numbers('train', dataset=1))} of the 240 training images" in job.caveats


def signs(numbers, side=128, under=""):
    return {
        f"{under}{number}/{shift}.png": encoded(sign(number, shift).resize((side, side)))
        for number in numbers
        for shift in range(10)
    }


def test_new_images_of_a_known_template_are_tested_whole_and_known_ones_are_not():
    first = Job(upload(signs(range(10, 25), under="train/") | signs([30, 31], under="test/")))
    second = Job(upload(signs(range(50, 65))), earlier=first.weights)
    assert [len(each.images) for each in second.datasets[0].parts["test"]] == [10] * 5
    assert "50 of the 50 test images of local dataset 1 look much like" in second.caveats
    with pytest.raises(InputError, match="has seen"):
        Job(upload(signs(range(10, 25), side=96)), earlier=first.weights)


def test_doubtful_matches_are_kept_where_a_job_would_fail_without_them():
    trained = signs(range(10, 25), under="train/")
    first = Job(upload(trained | signs([30, 31], under="val/") | signs([32, 33], under="test/")))
    mixed = signs([10, 11, 50, 51], under="test/") | signs(range(60, 75), under="train/")
    tested = Job(upload(mixed), earlier=first.weights).datasets[0].parts["test"]
    assert [each.name for each in tested] == ["50", "51"]


def test_an_extra_dataset_of_the_same_template_is_trained_on_whole():
    job = Job(upload(signs(range(10, 25))), upload(signs(range(50, 65))))
    assert [len(each.images) for each in job.datasets[1].parts["train"]] == [10] * 5


def jpeg(image):
    return np.asarray(Image.open(io.BytesIO(encoded(image, "JPEG"))))


@pytest.mark.parametrize("make", [few_shot, optimizer])
def test_an_upload_of_the_release_trains_as_it_did_and_is_not_tested_on_copies(make):
    parts = {
        "train": {"Cat": [*IMAGES[:20], jpeg(IMAGES[0])], "Dog": IMAGES[20:40]},
        "validation": {"Cat": [*IMAGES[40:45], jpeg(IMAGES[1])], "Dog": IMAGES[45:50]},
        "test": {
            "cat": [*IMAGES[50:55], *map(jpeg, IMAGES[[2, 22, 40, 50]])],
            "dog": [*IMAGES[55:60], jpeg(IMAGES[51])],
        },
    }
    job = Job(released_upload(parts), make=make)
    sizes = [[len(each.images) for each in job.datasets[0].parts[part]] for part in PARTS]
    assert sizes == [[21, 20], [5, 5], [5, 5]]
    assert job.numbers("test") == set(range(50, 60))
    assert "5 of the 15 test images" in job.caveats
    if make is optimizer:  # Its classes are matched, though their letter case differs.
        assert set(job.family.sample("test", 0).held_out.targets.numpy()) != {0}


@pytest.mark.parametrize("make", [few_shot, optimizer])
def test_a_job_of_the_release_goes_on_and_says_so_if_its_test_is_all_copies(make):
    parts = {
        "train": {"a": IMAGES[:20], "b": IMAGES[20:40]},
        "validation": {"a": IMAGES[40:45], "b": IMAGES[45:50]},
        "test": {"a": [*map(jpeg, IMAGES[:5])], "b": [*map(jpeg, IMAGES[20:25])]},
    }
    job = Job(released_upload(parts), make=make, must_finish=True)
    assert len(job.numbers("test")) == 10
    assert "10 of the 10 test images of local dataset 1 are images that φ has seen" in job.caveats
    with pytest.raises(InputError, match="has seen 10 of the 10"):
        Job(released_upload(parts), make=make)


def test_frames_of_a_fixed_camera_in_an_upload_of_the_release_are_all_tested():
    frames = IMAGES[0] // 2 + np.random.default_rng(0).integers(0, 3, (3, 2, 10, 32, 32), np.uint8)
    parts = {part: {"a": a, "b": b} for part, (a, b) in zip(PARTS, frames, strict=True)}
    assert Job(released_upload(parts)).caveats == ""


def test_between_two_uploads_of_the_release_the_copies_leave_the_test():
    def parts(images):
        return {part: {"a": x[::2], "b": x[1::2]} for part, x in zip(PARTS, images, strict=True)}

    judged = released_upload(parts(np.split(IMAGES[:60], 3)))
    extra = [[*IMAGES[60:80], *map(jpeg, IMAGES[40:44])], IMAGES[80:90], IMAGES[90:100]]
    job = Job(judged, released_upload(parts(extra)))
    assert len(job.numbers("train", dataset=1)) == 24
    assert job.numbers("test") == set(range(44, 60))


def test_classes_that_the_release_doubled_are_not_called_new():
    parts = {
        part: {f"day{day}/cat": images[::2], f"day{day}/dog": images[1::2]}
        for day, (part, images) in enumerate(zip(PARTS, np.split(IMAGES[:60], 3), strict=True))
    }
    job = Job(released_upload(parts, unseen_classes=True))
    assert (job.is_new, "`folders`" in job.caveats) == (False, True)


def as_released(job):
    """The job's weights in format 1."""
    (dataset,), document = job.datasets, tensor_file.decode("weights", job.weights)[1]
    known = [y for x in dataset.parts["train"] for y in (x.name.encode(), x.images[0].tobytes())]
    del document["seen"]
    document |= {
        "format_version": 1,
        "preprocessing": document.pop("header")["preprocessing"],
        "dataset_digest": split_digest([dataset]),
        "trained_classes": [hashlib.sha256(each).hexdigest()[:12] for each in known],
    }
    return tensor_file.encode("weights", {}, document)


def test_a_phi_of_the_release_is_screened_as_far_as_its_file_allows():
    data = upload(files(range(200), 10), seed=1)
    earlier = as_released(first := Job(data))
    same = Job(data, earlier=earlier)
    assert (same.numbers("test"), same.caveats) == (first.numbers("test"), "")
    with pytest.raises(InputError, match="has seen 40 of the 40 validation images"):
        Job(upload(files(range(200), 10)), earlier=earlier)
    other = Job(upload(files(range(200, 400))), earlier=earlier)
    assert "0.1.0" in other.caveats
    assert "0.1.0" in Job(data, earlier=other.weights).caveats
    assert hashlib.sha256(b"kind0").hexdigest()[:12].encode() not in other.weights


def test_a_released_file_is_known_to_have_seen_only_the_training_part_of_its_digits():
    released = (RELEASE / "few-shot-conv4.safetensors").read_bytes()
    job = Job(earlier=released, model={}, method={})
    assert (job.caveats, len(Weights.from_bytes(job.weights).metadata.seen)) == ("", 1)


def test_weights_do_not_depend_on_the_names_of_classes_and_take_few_bytes_an_image():
    content = files(range(400))
    first = Job(upload(content))
    renamed = Job(upload({name.replace("kind", "ward"): data for name, data in content.items()}))
    assert first.weights == renamed.weights
    assert len(first.weights) - len(Job(upload(files(range(200)))).weights) < 160 * 56


def test_weights_and_results_hold_no_local_path(tmp_path):
    secret = written(
        tmp_path / "secret",
        {
            "patients.zip": zipped(files(range(200))),
            "more.npz": npz(images=IMAGES[200:], labels=np.arange(200) % 5),
        },
    )
    patients, more = str(secret / "patients.zip"), str(secret / "more.npz")
    task, outer = {"dataset": patients, "extra_datasets": [more]}, {"steps": 1}
    first = stepsmith.train(few_shot(task=task, outer=outer), out=secret / "phi")
    learned, sizes = stepsmith.load(secret / "phi"), {"tasks": 6, "baselines": []}
    for use in (learned.evaluate, learned.test_episodes):
        with pytest.raises(InputError, match=rf'give their path, as in {use.__name__}\("'):
            use()
    seen = files(Job(upload(files(range(200)))).numbers("train"), form="re-encoded")
    with pytest.raises(InputError, match="has seen"):
        learned.evaluate(written(tmp_path / "seen", seen), evaluation=sizes)
    np.testing.assert_array_equal(
        next(learned.test_episodes(patients)).queries.images,
        next(first.test_episodes()).queries.images,
    )
    shared = [(secret / "phi").read_bytes().decode("latin1"), first.result.model_dump_json()]
    for spec in (
        few_shot(task={"dataset": patients}, init_from=str(secret / "phi")),
        optimizer(task={"datasets": [more]}),
    ):
        with LocalResources() as resources:
            run = run_of(parse_spec(spec, resources), resources=resources)
        weights = run.weights(TrainingState(0, {}, {}))
        shared.append(json.dumps(tensor_file.decode("weights", weights.to_bytes())[1]))
    shared.append(run.study.family.workload(0).name)
    assert not [text for text in shared if "secret" in text or "patients" in text or "npz" in text]
