"""The facts of the built-in datasets, for each of their splits. A test holds them to the data."""

from stepsmith.core.parts import PARTS
from stepsmith.data.images.facts import DatasetFacts, PartFacts
from stepsmith.data.images.preprocessing import Preprocessing

STANDARD = "standard"


def _facts(
    preprocessing: Preprocessing,
    classes: int,
    *parts: tuple[int, int, str, int],
    side: int,
    unseen_classes: bool,
) -> DatasetFacts:
    splits = {
        part: PartFacts(**dict(zip(PartFacts.model_fields, values, strict=True)))
        for part, values in zip(PARTS, parts, strict=True)
    }
    return DatasetFacts(
        classes=classes,
        examples=sum(part.examples for part in splits.values()),
        splits=splits,
        unseen_classes=unseen_classes,
        preprocessing=preprocessing,
        side=side,
    )


_DIGITS = Preprocessing(height=8, width=8, channels=1, array_max=16)
_FASHION = Preprocessing(height=28, width=28, channels=1)
_OMNIGLOT = Preprocessing(height=28, width=28, channels=1, invert=True)
_OMNIGLOT_VALIDATION = (172, 3440, "Armenian/character01", 20)

# A part is: classes, examples, the smallest class, and its examples.
BUILT_IN: dict[str, dict[str, DatasetFacts]] = {
    "digits": {
        STANDARD: _facts(
            _DIGITS,
            10,
            (10, 1085, "8", 105),
            (10, 357, "0", 35),
            (10, 355, "8", 34),
            side=8,
            unseen_classes=False,
        )
    },
    "fashion_mnist": {
        STANDARD: _facts(
            _FASHION,
            10,
            (10, 50_000, "T-shirt/top", 5000),
            (10, 10_000, "T-shirt/top", 1000),
            (10, 10_000, "T-shirt/top", 1000),
            side=28,
            unseen_classes=False,
        ),
        "halves": _facts(
            _FASHION,
            10,
            (5, 25_000, "T-shirt/top", 5000),
            (5, 5000, "T-shirt/top", 1000),
            (5, 5000, "Sandal", 1000),
            side=28,
            unseen_classes=True,
        ),
    },
    "omniglot": {
        STANDARD: _facts(
            _OMNIGLOT,
            1623,
            (1032, 20_640, "Alphabet_of_the_Magi/character01", 20),
            _OMNIGLOT_VALIDATION,
            (419, 8380, "Kannada/character01", 20),
            side=105,
            unseen_classes=True,
        ).model_copy(update={"rotations": True, "mirrors": True}),
        "lake": _facts(
            _OMNIGLOT,
            1623,
            (792, 15_840, "Alphabet_of_the_Magi/character01", 20),
            _OMNIGLOT_VALIDATION,
            (659, 13_180, "Angelic/character01", 20),
            side=105,
            unseen_classes=True,
        ).model_copy(update={"group_size": 20}),
    },
}
