"""The task kinds. Each is a folder, and a line in this table; nothing else knows of them."""

from stepsmith.errors import InputError
from stepsmith.kinds.few_shot.recipe import FewShotRecipe
from stepsmith.kinds.optimizer.recipe import OptimizerRecipe
from stepsmith.kinds.sinusoid.recipe import SinusoidRecipe
from stepsmith.kinds.table.recipe import TableRecipe
from stepsmith.training.recipe import Recipe

KINDS: dict[str, Recipe] = {
    "few_shot": FewShotRecipe(),
    "table": TableRecipe(),
    "sinusoid": SinusoidRecipe(),
    "optimizer": OptimizerRecipe(),
}


def recipe_for(kind: str) -> Recipe:
    if kind not in KINDS:
        raise InputError(f"{kind!r} is no task kind; there are {', '.join(KINDS)}")
    return KINDS[kind]
