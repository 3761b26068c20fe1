"""What a run records of its data: in φ's metadata, and in the protocol of its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stepsmith.data.images.dataset import Dataset, split_digest
from stepsmith.data.images.preprocessing import Preprocessing
from stepsmith.data.images.seen import SeenDataset
from stepsmith.formats.weights import TableHeader


@dataclass(frozen=True)
class Provenance:
    """The defaults are for tasks that are drawn anew, from no dataset."""

    split_digest: str = split_digest([])
    preprocessing: Preprocessing | None = None
    seen: Sequence[SeenDataset] = ()
    unseen_classes: bool = True
    classes_in_doubt: bool = False
    test_examples: int | None = None
    caveats: list[str] = field(default_factory=list)
    table: TableHeader | None = None
    test_groups: int | None = None

    @classmethod
    def of_images(
        cls, screened: Sequence[Dataset], test_examples: int | None = None
    ) -> "Provenance":
        return cls(
            split_digest(screened),
            screened[0].preprocessing,
            screened[0].seen,
            screened[0].unseen_classes,
            screened[0].classes_in_doubt,
            test_examples,
            [caveat for dataset in screened for caveat in dataset.caveats],
        )
