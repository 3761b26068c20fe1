"""A trained φ, and the ways to use it. Frameworks load only when a use needs them."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepsmith import paths
from stepsmith.data.catalog import BUILT_IN
from stepsmith.data.dataset import split_digest
from stepsmith.data.preprocessing import ImageSource
from stepsmith.errors import InputError
from stepsmith.family import Family
from stepsmith.ingest.layout import Folders
from stepsmith.randomness import generator
from stepsmith.resources import PRETRAINED_PATH
from stepsmith.result import Result
from stepsmith.rules import rule_for
from stepsmith.spec import parse_spec
from stepsmith.spec.named import is_path
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.weights import Weights

if TYPE_CHECKING:
    from stepsmith import torch_optimizer
    from stepsmith.classifier import Classifier
    from stepsmith.optimizers import LearnedOptimizer
    from stepsmith.tasks.episodes import Episode

_THIS = "this φ"
_USE_OF = {"few_shot": "adapt", "optimizer": "keras_optimizer", "sinusoid": "evaluate"}


class Learned:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.phi = weights.phi
        self.metadata = weights.metadata
        self.spec = weights.metadata.spec

    def save(self, path: str | PathLike[str]) -> None:
        paths.write_whole(Path(path), self._weights.to_bytes())

    def adapt(self, images: Iterable[ImageSource], labels: Iterable[Hashable]) -> "Classifier":
        """Train a classifier on a few examples: paths, PIL images or arrays, with any labels."""
        self._require_kind("few_shot", "adapt")
        from stepsmith.classifier import Classifier

        return Classifier(self._weights, images, labels)

    def keras_optimizer(self, total_steps: int | None = None, **options: Any) -> "LearnedOptimizer":
        """φ as a Keras optimizer. `options` are Keras's own, such as `weight_decay`."""
        self._require_kind("optimizer", "keras_optimizer")
        from stepsmith.optimizers import LearnedOptimizer

        phi = {name: value.tolist() for name, value in self.phi.items()}
        return LearnedOptimizer(self.spec.method.model_dump(), phi, total_steps, **options)

    def torch_optimizer(
        self, params: Iterable[Any], total_steps: int | None = None, **options: float
    ) -> "torch_optimizer.LearnedOptimizer":
        """φ as a `torch.optim.Optimizer`. `options` are `lr`, a multiplier, and `weight_decay`."""
        self._require_kind("optimizer", "torch_optimizer")
        from stepsmith.torch_optimizer import LearnedOptimizer

        method = self.spec.method.model_dump()
        return LearnedOptimizer(params, method, self.phi, total_steps, **options)

    def untrained(self) -> "Learned":
        """An optimizer φ as it was before meta-training."""
        self._require_kind("optimizer", "untrained")
        phi = rule_for(self.spec.method).initial_phi(generator(self.spec.seed, "phi"), ())
        arrays = {name: phi[name].astype("float32") for name in sorted(phi)}
        return Learned(
            Weights(
                arrays,
                self.metadata.model_copy(update={"step": 0, "seen": [], "trained_classes": []}),
            )
        )

    def evaluate(
        self,
        dataset: str | PathLike[str] | None = None,
        *,
        evaluation: Mapping[str, Any] | None = None,
        inner_steps: int | None = None,
        family: Family | None = None,
        folders: Folders | None = None,
        **task: Any,
    ) -> Result:
        """Compare φ with the baselines again: on another dataset, or with other `task` fields.

        What is not named stays as φ was trained; another dataset or family brings its own defaults.
        """
        from stepsmith.local_resources import LocalResources
        from stepsmith.training.local import train_with, with_family

        if dataset is None and not family and "datasets" not in task:
            self._require_own_data("evaluate")
        # With other shots, the queries are fitted to the data anew.
        unwanted = {"extra_datasets", *(["queries"] if "shots" in task else [])}
        kept = self.spec.task.model_dump(exclude=unwanted)
        if dataset is not None or family:
            kept = {name: kept[name] for name in ("kind", "shots", "objective") if name in kept}
        if dataset is not None:
            name = os.fspath(dataset)
            task |= {"datasets": [name]} if kept["kind"] == "optimizer" else {"dataset": name}
        if inner_steps is not None:
            kept.pop("horizon", None)
        spec = {
            "seed": self.spec.seed,
            "init_from": _THIS,
            "task": kept | task,
            "method": {} if inner_steps is None else {"inner_steps": inner_steps},
            "outer": {"steps": 0},
            "evaluation": dict(evaluation or {}),
        }
        with LocalResources({_THIS: self._weights}, family, folders) as resources:
            return train_with(parse_spec(with_family(spec, family), resources), resources).result

    def test_episodes(
        self,
        dataset: str | PathLike[str] | None = None,
        count: int | None = None,
        *,
        folders: Folders | None = None,
    ) -> Iterator["Episode"]:
        """The episodes behind a few-shot result, for checking it.

        Unless φ was tested on a built-in dataset, `dataset` is the path of its images.
        """
        self._require_kind("few_shot", "test_episodes")
        from stepsmith.local_resources import LocalResources
        from stepsmith.tasks import family_for
        from stepsmith.tasks.few_shot import FewShotFamily

        task = self.spec.task
        assert isinstance(task, FewShotTaskSpec)
        if dataset is None:
            self._require_own_data("test_episodes")
        alone = {"dataset": os.fspath(dataset or task.dataset), "extra_datasets": []}
        changes = {
            "init_from": _THIS,
            "task": task.model_copy(update=alone),
            "outer": self.spec.outer.model_copy(update={"steps": 0}),
        }
        with LocalResources({_THIS: self._weights}, folders=folders) as resources:
            family = family_for(self.spec.model_copy(update=changes), resources)
        assert isinstance(family, FewShotFamily)
        # With extra datasets, the digest covers those too.
        is_same = split_digest(family.datasets) == self.metadata.dataset_digest
        if not (is_same or task.extra_datasets):
            raise InputError("this φ was tested on other images, or on another split of them")
        return (
            family.episode("test", index) for index in range(count or self.spec.evaluation.tasks)
        )

    def _require_own_data(self, use: str) -> None:
        task = dict(self.spec.task)
        names = [task["dataset"]] if "dataset" in task else task.get("datasets", [])
        if not all(name in BUILT_IN or is_path(name) for name in names):
            raise InputError(
                "this φ was trained on your own images, and its file does not say where they are; "
                f'give their path, as in {use}("photos")'
            )

    def _require_kind(self, kind: str, use: str) -> None:
        if (found := self.spec.task.kind) != kind:
            raise InputError(
                f"{use} needs the φ of a {kind!r} task, not {found!r}; use {_USE_OF[found]}"
            )


def load(path: str | PathLike[str]) -> Learned:
    """Open a weights file. Nothing in it is executed."""
    return Learned(Weights.read(path))


def pretrained() -> Learned:
    """The optimizer that ships with stepsmith."""
    return load(PRETRAINED_PATH)
