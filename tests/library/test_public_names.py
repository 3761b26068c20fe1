"""What `help()` shows of the public classes and functions."""

import inspect
import re
from pathlib import Path

import pytest

import stepsmith
from stepsmith.kinds.few_shot.classifier import Classifier
from stepsmith.learned import Learned

MADE_BY_USERS = [
    stepsmith.train,
    stepsmith.load,
    stepsmith.Client,
    stepsmith.Workload,
    stepsmith.layers.ConditionalLayerNorm,
    *(getattr(stepsmith.optimizers, name) for name in stepsmith.optimizers.__all__),
]
METHODS = [
    method
    for owner in (stepsmith.Client, Learned, Classifier)
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
]


@pytest.mark.parametrize("public", [*MADE_BY_USERS, *METHODS], ids=lambda each: each.__qualname__)
def test_every_argument_is_documented(public):
    function = public.__init__ if inspect.isclass(public) else public
    arguments = set(inspect.signature(function).parameters) - {"self"}
    section = inspect.getdoc(public).partition("Args:\n")[2].partition("\n\n")[0]
    assert set(re.findall(r"^    \**(\w+): ", section, re.MULTILINE)) == arguments


def test_the_top_of_the_package_stays_small():
    assert len(list(Path(stepsmith.__file__).parent.glob("*.py"))) <= 8
