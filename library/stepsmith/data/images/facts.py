"""What is known of a dataset without loading it: enough to fill in a spec and to check it."""

from pydantic import BaseModel

from stepsmith.core.parts import Part
from stepsmith.data.images.preprocessing import Preprocessing


class PartFacts(BaseModel):
    classes: int
    examples: int
    smallest_class: str
    smallest_class_examples: int
    """Copies of one image count once here, as they do in an episode."""


class ListedFacts(BaseModel):
    """Those that the service's database has for the uploads of every release."""

    classes: int
    examples: int
    splits: dict[Part, PartFacts]
    unseen_classes: bool
    """Whether the test part has classes of its own, rather than other examples of the same."""
    preprocessing: Preprocessing
    rotations: bool = False
    """Whether each quarter turn of a class is a class of its own, in every part."""
    mirrors: bool = False
    """Whether a class's mirror image may train as a class of its own."""
    group_size: int | None = None
    """Set if each held-out episode stays within one group: the classes of the smallest."""

    def most_ways(self, part: Part) -> int:
        if self.group_size and part != "train":
            return self.group_size
        return self.splits[part].classes * (4 if self.rotations else 1)


class DatasetFacts(ListedFacts):
    side: int
    """The median longer side of the training images, as they are stored."""
    cut_to_thumbnails: bool = False
    """Whether 0.1.0 stored it, and may have shrunk images to 128 pixels that were larger."""
