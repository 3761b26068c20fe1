"""The datasets that φ has seen in earlier jobs, and those that it sees in this one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from stepsmith.core.parts import PARTS, Part
from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.images.dataset import Dataset, ImageClass, joined_sketches, split_digest
from stepsmith.data.images.marks import marks_of
from stepsmith.data.images.seen import SeenDataset, name_hash, packed, short_hash
from stepsmith.formats.weights import Metadata, Weights

_UNMARKED = (
    "φ comes from weights of stepsmith 0.1.0, which record only one image of each class that they "
    "trained on. If they saw any of these test images, the score is too high."
)
_UNNAMED = (
    "φ has trained on other data, whose class names its file does not keep. The test classes are "
    "therefore not called new, though they may be."
)
_NAMESAKES = (
    "Stepsmith 0.1.0 took folders of the same name in this upload for different classes, so the "
    "test classes may not be new. Upload it again, and say with `folders` which is meant."
)


class Use(NamedTuple):
    """What a job does with its datasets."""

    trains: bool
    judged_parts: Sequence[Part]
    is_scored_on_test_images: bool
    keeps_the_split: bool
    """If not, the job splits the images anew, and a trained image in its test proves nothing."""
    must_finish: bool
    """If so, seen images are kept with a caveat where too few others would be left."""
    fewest_classes: int = 1
    """That a judged part must keep."""
    fewest_images: int = 1
    """Of each of those classes."""


class History:
    def __init__(self, use: Use, datasets: Mapping[str, Dataset], earlier: Weights | None) -> None:
        self._use, self._datasets = use, datasets
        self._digests = {name: split_digest([each]) for name, each in datasets.items()}
        self._seen = list(earlier.metadata.seen) if earlier else []
        self._old_hashes = set(earlier.metadata.trained_classes) if earlier else set()
        is_known = False
        if earlier and self._old_hashes:
            is_known = self._add_format_1(earlier.metadata)
        if use.trains or is_known:
            recorded = {each.digest for each in self._seen}
            self._seen += [self._record(x) for x in datasets if self._digests[x] not in recorded]

    def apart_from(self, name: str) -> list[SeenDataset]:
        """A dataset's own marks are not needed, since its pixels have been compared."""
        return [each for each in self._seen if each.digest != self._digests[name]]

    def recorded_in(self, judged: Dataset) -> Dataset:
        """The screened dataset, with what the weights and the result must say of this history."""
        caveats, is_new = list(judged.caveats), judged.unseen_classes
        if self._use.is_scored_on_test_images and not all(each.digest for each in self._seen):
            caveats.append(_UNMARKED)
        if is_new:
            names, are_all = self._seen_names()
            is_new = names.isdisjoint(name_hash(each.name) for each in judged.parts["test"])
            if is_new and (doubt := self._doubt(judged, are_all)):
                is_new, judged = False, replace(judged, classes_in_doubt=True)
                caveats.append(doubt)
        return replace(judged, unseen_classes=is_new, caveats=(*caveats,), seen=(*self._seen,))

    def _doubt(self, judged: Dataset, knows_all_names: bool) -> str | None:
        """Why test classes with names of their own may still be known ones."""
        if judged.predates_marks and next(iter(self._datasets)) not in BUILT_IN:
            trained, tested = (
                {each.name.rpartition("/")[2].casefold() for each in judged.parts[part]}
                for part in ("train", "test")
            )
            if trained & tested:
                return _NAMESAKES
        return None if knows_all_names else _UNNAMED

    def _record(self, name: str) -> SeenDataset:
        train, validation = (self._datasets[name].parts[x] for x in ("train", "validation"))
        classes = [each for each in (*train, *validation) if len(each.images)]
        is_public = name in BUILT_IN
        return SeenDataset(
            digest=self._digests[name],
            trained=_marks(train),
            validated=_marks(validation),
            first_images=sorted(
                {short_hash(each.images[0].tobytes()) for each in classes if not is_public}
            ),
            public_names=sorted({name_hash(each.name) for each in classes if is_public}),
        )

    def _seen_names(self) -> tuple[set[str], bool]:
        """Hashes of the seen classes' names, as far as their images show them; and if of all."""
        names = self._old_hashes.union(*(each.public_names for each in self._seen))
        wanted = {image for each in self._seen for image in each.first_images}
        found = self._classes_holding(wanted, self._datasets.values())
        names |= {name_hash(each.name) for classes in found.values() for each in classes}
        lost_names = not self._old_hashes and not all(each.digest for each in self._seen)
        return names, len(found) == len(wanted) and not lost_names

    def _add_format_1(self, earlier: Metadata) -> bool:
        """Whether the present datasets are just what it saw. If not, what is known is added.

        It has a digest of its data, and hashes of each training class's name and first image.
        """
        judged = next(iter(self._datasets.values()))
        is_same = split_digest([*self._datasets.values()]) == earlier.dataset_digest
        if is_same and earlier.spec["init_from"] is None:
            return True
        held_out = replace(judged, parts=judged.parts | {"train": []})
        suspects: set[str] = set()
        # A trained image that is now held out shows another split. Which other images of those
        # classes were trained on cannot be known, so all of them count as seen.
        if self._use.keeps_the_split and self._classes_holding(self._old_hashes, [held_out]):
            found = self._classes_holding(self._old_hashes, [judged])
            suspects = {each.name for classes in found.values() for each in classes}
        classes = [each for part in PARTS for each in judged.parts[part] if each.name in suspects]
        self._seen.append(SeenDataset(digest="", trained=_marks(classes)))
        return False

    @staticmethod
    def _classes_holding(
        hashes: set[str], datasets: Iterable[Dataset]
    ) -> dict[str, list[ImageClass]]:
        found: dict[str, list[ImageClass]] = {}
        for dataset in datasets if hashes else []:
            for each in (each for part in PARTS for each in dataset.parts[part]):
                for image in hashes.intersection(short_hash(x.tobytes()) for x in each.images):
                    found.setdefault(image, []).append(each)
        return found


def _marks(classes: list[ImageClass]) -> str:
    return packed(marks_of(joined_sketches(classes)))
