"""The names that people give to the parts of a split."""

import re
import unicodedata
from collections.abc import Collection
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line imports this file, and starts without NumPy
    from stepsmith.core.parts import Part


class Role(IntEnum):
    """From the least held out to the most."""

    TRAIN = 0
    VALIDATION = 1
    EVALUATION = 2
    TEST = 3
    HOLDOUT = 4


_PLAIN_WORDS = {
    Role.TRAIN: "train|training|trainval|trn|entrainement|entrenamiento|treino|treinamento|训练",
    Role.VALIDATION: "val|valid|validation|validate|validacion|validacao|validierung|验证",
    Role.TEST: "test|tests|testing|tst|prueba|teste|测试",
}
# These count only in a name that has no plain word, so that `test_seen` is a test part.
_OTHER_WORDS = {
    Role.TRAIN: "background|base|seen|learn|learning|apprentissage",
    Role.VALIDATION: "dev|devel|development|tune|tuning",
    Role.EVALUATION: "eval|evaluation|evaluate",
    Role.HOLDOUT: "holdout|heldout|novel|unseen",
}
_TRAIN_AND_VALIDATION = {Role.TRAIN, Role.VALIDATION}
"""A folder such as `train_val` trains, and validation is taken from it."""
_ENDINGS = "sets?|data|dataset|images?|imgs?|pics|photos|files|samples|split|dir|folder|集"


def role_of(name: str) -> Role | None:
    """`Train`, and also `seg_train`, `trainset`, `TrainImages` or `train2017`."""
    for table in (_PLAIN_WORDS, _OTHER_WORDS):
        if roles := {role for role in table for word in _words(name) if _is(table[role], word)}:
            return min(roles) if len(roles) == 1 or roles == _TRAIN_AND_VALIDATION else None
    return None


def is_plain(name: str) -> bool:
    """Whether it can hardly be anything but a part, as `background` and `novel` can."""
    return any(_is(words, word) for words in _PLAIN_WORDS.values() for word in _words(name))


def beside_role(name: str) -> str:
    """What else the name says: `cat`, of `train_cat`."""
    known = "|".join([*_PLAIN_WORDS.values(), *_OTHER_WORDS.values()])
    return " ".join(word for word in _words(name) if not _is(known, word))


def part_for(role: Role, present: Collection[Role]) -> "Part":
    """The least held out of several parts validates. So `eval` tests, unless there is a `test`."""
    if role == Role.TRAIN:
        return "train"
    held_out = set(present) - {Role.TRAIN}
    return "validation" if len(held_out) > 1 and role == min(held_out) else "test"


def _words(name: str) -> list[str]:
    letters = unicodedata.normalize("NFD", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).casefold()
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(h[eo]ld)[\W_]out", r"\1out", plain))


def _is(words: str, word: str) -> bool:
    return bool(re.fullmatch(f"(meta)?({words})({_ENDINGS})?", word))
