"""A trained φ, and the ways to use it. Frameworks load only when a use needs them."""

from collections.abc import Hashable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepsmith import paths
from stepsmith.data.preprocessing import ImageSource
from stepsmith.errors import InputError, WeightsError
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.weights import Weights

if TYPE_CHECKING:
    from stepsmith.classifier import Classifier
    from stepsmith.optimizers import LearnedOptimizer
    from stepsmith.tasks.few_shot import Episode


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
        self._require_kind("few_shot", "adapt", instead="keras_optimizer")
        from stepsmith.classifier import Classifier

        return Classifier(self._weights, images, labels)

    def keras_optimizer(self, total_steps: int | None = None, **options: Any) -> "LearnedOptimizer":
        """φ as a Keras optimizer. `options` are Keras's own, such as `weight_decay`."""
        self._require_kind("optimizer", "keras_optimizer", instead="adapt")
        from stepsmith.optimizers import LearnedOptimizer

        phi = {name: value.tolist() for name, value in self.phi.items()}
        return LearnedOptimizer(self.spec.method.model_dump(), phi, total_steps, **options)

    def test_episodes(self) -> Iterator["Episode"]:
        """The episodes behind a few-shot result, for checking it. Needs the dataset."""
        self._require_kind("few_shot", "test_episodes", instead="keras_optimizer")
        from stepsmith.data.built_in import load_dataset
        from stepsmith.tasks.few_shot import FewShotFamily

        assert isinstance(self.spec.task, FewShotTaskSpec)
        family = FewShotFamily(self.spec, self.spec.task, load_dataset(self.spec.task.dataset))
        return (family.episode("test", index) for index in range(self.spec.evaluation.tasks))

    def _require_kind(self, kind: str, use: str, instead: str) -> None:
        if (found := self.spec.task.kind) != kind:
            raise InputError(f"{use} needs the φ of a {kind!r} task, not {found!r}; use {instead}")


def load(path: str | PathLike[str]) -> Learned:
    """Open a weights file. Nothing in it is executed."""
    try:
        return Learned(Weights.from_bytes(Path(path).read_bytes()))
    except WeightsError as error:
        raise WeightsError(f"{path} {error}") from None
