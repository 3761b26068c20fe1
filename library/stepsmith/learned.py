"""A trained φ, and the ways to use it. Frameworks load only when a use needs them."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from pydantic import ValidationError

from stepsmith.core import paths
from stepsmith.core.phi import first_phi
from stepsmith.data.images.catalog import BUILT_IN
from stepsmith.data.images.preprocessing import ImageSource, Preprocessing
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.tables.built_in import BUILT_IN_TABLES
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.reading import TableSource
from stepsmith.errors import InputError, SpecError
from stepsmith.formats.result import Result
from stepsmith.formats.weights import Weights
from stepsmith.jobs.parsing import job_problems, parse_spec
from stepsmith.jobs.schema import stored_spec
from stepsmith.kinds import KINDS, recipe_for
from stepsmith.resources.base import PRETRAINED_PATH
from stepsmith.resources.families import Family
from stepsmith.resources.local import LocalResources
from stepsmith.resources.naming import is_path
from stepsmith.rules import rule_for
from stepsmith.spec.job import JobSpec
from stepsmith.training.recipe import Recipe

if TYPE_CHECKING:
    from stepsmith import torch_optimizer
    from stepsmith.kinds.few_shot.classifier import Classifier
    from stepsmith.kinds.few_shot.episodes import Episode
    from stepsmith.kinds.table.predictor import Predictor
    from stepsmith.optimizers import LearnedOptimizer

_THIS = "this φ"


class Learned:
    """The learned weights φ, as `load`, `pretrained` and `train` give them.

    A table φ and a few-shot φ have `adapt`. An optimizer φ has `keras_optimizer` and
    `torch_optimizer`.

    Attributes:
        phi: The arrays, by name.
        metadata: How φ was made, such as the outer `step` that it is from.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.phi = weights.phi
        self.metadata = weights.metadata

    @property
    def spec(self) -> JobSpec:
        """The job that made φ. Only `evaluate` and `test_episodes` need it."""
        try:
            return stored_spec(self.metadata.spec)
        except ValidationError as error:
            raise SpecError(*job_problems(error)) from None

    @property
    def preprocessing(self) -> Preprocessing:
        """How a few-shot φ sees an image: its `height`, `width` and `channels`."""
        self._recipe("adapt")
        if (preprocessing := self._weights.header.preprocessing) is None:
            raise InputError("this φ was not trained on images")
        return preprocessing

    def save(self, path: str | PathLike[str]) -> None:
        """Write φ as one safetensors file, which `load` opens.

        Args:
            path: The file. It appears whole, or not at all.
        """
        paths.write_whole(Path(path), self._weights.to_bytes())

    @overload
    def adapt(self, images: Iterable[ImageSource], labels: Iterable[Hashable]) -> "Classifier": ...

    @overload
    def adapt(
        self, rows: TableSource = None, *, table_options: Mapping[str, Any] | None = None
    ) -> "Predictor": ...

    def adapt(self, *examples: Any, **named: Any) -> Any:
        """Fit a model to a few examples: `adapt(rows)` for a table, or `adapt(images, labels)`.

        Args:
            *examples: `rows` are a path, a data frame or columns by name, with any number of
                groups and of rows; leave them out if none is known. `images` are paths, PIL images
                or arrays, of any size. `labels` has one for each image, of any hashable type, and
                at least two classes.
            **named: The same by name, and for a table `table_options`, as for `train`.
        """
        return self._recipe("adapt").predictor(self._weights, *examples, **named)

    def keras_optimizer(self, total_steps: int | None = None, **options: Any) -> "LearnedOptimizer":
        """φ as a Keras optimizer.

        Args:
            total_steps: Epochs × batches. Without it, φ cannot lower its steps towards the end.
            **options: `learning_rate`, which multiplies φ's steps and is 1 by default;
                `stack_axes`; and the options of every Keras optimizer, such as `weight_decay`.
        """
        self._recipe("keras_optimizer")
        from stepsmith.optimizers import LearnedOptimizer

        method = self._weights.header.method.model_dump()
        options["is_untrained"] = self._is_untrained()
        return LearnedOptimizer(method, self.phi, total_steps, **options)

    def torch_optimizer(
        self, params: Iterable[Any], total_steps: int | None = None, **options: Any
    ) -> "torch_optimizer.LearnedOptimizer":
        """φ as a `torch.optim.Optimizer`.

        Args:
            params: Parameters or parameter groups, as for any PyTorch optimizer.
            total_steps: Calls of `step` in the whole run. Without it, φ cannot lower its steps
                towards the end.
            **options: `lr`, which multiplies φ's steps and is 1 by default; `weight_decay`; and
                `stack_axis`.
        """
        self._recipe("torch_optimizer")
        from stepsmith.torch_optimizer import LearnedOptimizer

        method = self._weights.header.method.model_dump()
        options["is_untrained"] = self._is_untrained()
        return LearnedOptimizer(params, method, self.phi, total_steps, **options)

    def untrained(self) -> "Learned":
        """An optimizer φ as it was before meta-training."""
        self._recipe("untrained")
        header = self._weights.header
        spec = self.metadata.spec
        spec = spec | {"init_from": None, "outer": spec.get("outer", {}) | {"steps": 0}}
        unseen = {"spec": spec, "step": 0, "seen": [], "trained_classes": []}
        metadata = self.metadata.model_copy(update=unseen)
        return Learned(Weights(first_phi(rule_for(header.method), header.seed), header, metadata))

    def evaluate(
        self,
        dataset: str | PathLike[str] | TableSource = None,
        *,
        evaluation: Mapping[str, Any] | None = None,
        inner_steps: int | None = None,
        family: Family | None = None,
        model: Any = None,
        folders: Folders | None = None,
        table_options: Mapping[str, Any] | None = None,
        **task: Any,
    ) -> Result:
        """Compare φ with the baselines again. What is not named stays as φ was trained.

        Args:
            dataset: A built-in name, a path or a data frame, which brings its own defaults. A φ
                that was trained on your own data needs it.
            evaluation: That section of a spec, such as `{"tasks": 100, "baselines": ["adam"]}`.
            inner_steps: The steps that φ takes on each task.
            family: Your own workloads, for an optimizer φ.
            model: Your Keras model or its file, for an optimizer φ to train on `dataset`.
            folders: As for `train`.
            table_options: As for `train`.
            **task: Fields of the spec's `task`, such as `ways` and `shots`.
        """
        from stepsmith.jobs.local import Recorder, named_dataset, with_family, with_model

        recipe = self._recipe("evaluate")
        given = {"dataset": dataset, "family": family, "model": model, "inner_steps": inner_steps}
        changed = {*task, *(name for name, value in given.items() if value is not None)}
        kept = recipe.kept_for_evaluating(self.spec.task.model_dump(), changed)
        _require_paths(
            recipe.datasets({k: v for k, v in kept.items() if k not in task}), "evaluate"
        )
        dataset, frames = named_dataset(dataset)
        spec = {
            "seed": self._weights.header.seed,
            "init_from": _THIS,
            "task": kept | task | ({} if dataset is None else recipe.on_dataset(dataset)),
            "method": {} if inner_steps is None else {"inner_steps": inner_steps},
            "outer": {"steps": 0},
            "evaluation": dict(evaluation or {}),
        }
        section = {} if model is None else {"model": {"kind": "keras", "id": model}}
        spec, models = with_model(spec | section)
        weights, options = {_THIS: self._weights}, TableOptions.of(table_options)
        with LocalResources(weights, family, folders, options, frames, models) as resources:
            return Recorder().run(parse_spec(with_family(spec, family), resources), resources)

    def test_episodes(
        self,
        dataset: str | PathLike[str] | None = None,
        count: int | None = None,
        *,
        folders: Folders | None = None,
    ) -> Iterator["Episode"]:
        """The episodes behind a few-shot result, each as (support, queries), for checking it.

        Args:
            dataset: The path of the images, unless φ was tested on a built-in dataset.
            count: How many episodes. By default, as many as the result has.
            folders: As for `train`.
        """
        recipe, spec = self._recipe("test_episodes"), self.spec
        if dataset is None:
            dataset = recipe.datasets(spec.task.model_dump())[0]
            _require_paths([dataset], "test_episodes")
        with LocalResources(folders=folders) as resources:
            count = count or spec.evaluation.tasks
            return recipe.test_episodes(spec, self._weights, resources, os.fspath(dataset), count)

    def _is_untrained(self) -> bool:
        """Whether that was asked for. A job that trains may also end with its first φ."""
        spec = self.metadata.spec
        return spec.get("outer", {}).get("steps") == 0 and not spec.get("init_from")

    def _recipe(self, use: str) -> Recipe:
        """Of this φ's kind, if that kind has the use."""
        recipe = recipe_for(found := self._weights.header.kind)
        if use not in recipe.uses:
            kinds = " or ".join(repr(name) for name, each in KINDS.items() if use in each.uses)
            raise InputError(
                f"{use} needs the φ of a {kinds} task, not {found!r}; use {recipe.uses[0]}"
            )
        return recipe


def load(path: str | PathLike[str]) -> Learned:
    """Open a weights file. Nothing in it is executed.

    Args:
        path: A file that a job or `train` wrote, in this release or an earlier one.
    """
    return Learned(Weights.read(path))


def pretrained() -> Learned:
    """The optimizer that ships with stepsmith."""
    return load(PRETRAINED_PATH)


def _require_paths(datasets: Iterable[str], use: str) -> None:
    if not all(name in (*BUILT_IN, *BUILT_IN_TABLES) or is_path(name) for name in datasets):
        raise InputError(
            "this φ was trained on your own data, and its file does not say where they are; "
            f'give their path, as in {use}("photos")'
        )
