"""A few-shot φ, adapted to the user's own examples."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stepsmith.adaptation.networks import network_for
from stepsmith.adaptation.networks.base import HEAD, Network
from stepsmith.adaptation.task import AdaptationTask, Examples, nearness, support_batches
from stepsmith.backbones.dinov2 import extractor
from stepsmith.core.arrays import Array, NamedArrays
from stepsmith.core.phi import CONSTANT, start_of, without
from stepsmith.core.runtime import compiled, tf
from stepsmith.core.unroll import Unroll
from stepsmith.data.images.preprocessing import ImageSource, network_inputs
from stepsmith.data.images.viewing import Pixels
from stepsmith.errors import DivergedError, InputError
from stepsmith.formats.weights import Weights
from stepsmith.kinds.few_shot.calibration import Calibration
from stepsmith.rules import rule_for
from stepsmith.spec.methods import MethodSpec
from stepsmith.spec.models import BackboneSpec, NetworkSpec

_PREDICTION_BATCH = 256


class Classifier:
    """What `Learned.adapt` returns for a few-shot φ."""

    classes: list[Any]
    """The labels, sorted, in the order of `predict_proba`'s columns."""

    def __init__(
        self, weights: Weights, images: Iterable[ImageSource], labels: Iterable[Hashable]
    ) -> None:
        header = weights.header
        assert header.preprocessing is not None
        assert isinstance(header.model, NetworkSpec)
        self._preprocessing, self._model = header.preprocessing, header.model
        self._calibration = Calibration.stored_in(weights.phi)
        pixels = self.preprocess(images)
        self.classes, indices = _index_labels(labels, len(pixels))
        self._inverted = self._preprocessing.inverts(pixels)
        head = weights.phi.get("start/head/bias")
        if head is not None and len(head) != len(self.classes):
            raise InputError(
                f"this φ has a head for exactly {len(head)} classes, not {len(self.classes)}; "
                "one trained with another model.head takes any number"
            )
        shape = self._preprocessing.shape
        self._network = network_for(header.model, shape, len(self.classes), header.method.adapt)
        self._compiled = _compile(header.method, self._network)
        self._tensors, self._context, self._support = self._compiled.adapt(
            without(CONSTANT, weights.phi),
            Examples(self._inputs(pixels), indices),
            support_batches(header, len(pixels)),
        )
        if not all(np.isfinite(tensor).all() for tensor in self._tensors.values()):
            raise DivergedError("φ diverged on these examples")
        if self._calibration:
            temperature = self._calibration.temperature
            self._tensors |= {name: self._tensors[name] / temperature for name in HEAD}

    def predict_proba(
        self, images: Iterable[ImageSource], *, none_of_these: bool = False
    ) -> NDArray[np.float32]:
        """The probability of each class, as an array of [images, classes].

        Each row is the same whatever other images come with it.

        Args:
            images: Paths, PIL images or arrays, of any size. Put a single image in a list.
            none_of_these: Whether to add a last column, for the chance that an image is of none of
                the classes. It assumes that such images are as common as the others.
        """
        if none_of_these and not self._calibration:
            raise InputError(
                '"none of these" needs a φ that was calibrated, as it is when its training ends. '
                "This one is from stepsmith 0.1.0 or an unfinished job; train on from it with "
                "init_from"
            )
        remaining, rows = iter(_several(images)), [np.empty((0, len(self.classes) + none_of_these))]
        while batch := [*islice(remaining, _PREDICTION_BATCH)]:
            probabilities, nearness = self._predict_batch(self._inputs(self.preprocess(batch)))
            if none_of_these and self._calibration:
                none = self._calibration.chance_of_none(nearness.max(1, keepdims=True))
                probabilities = np.concatenate([probabilities * (1 - none), none], 1)
            rows.append(probabilities)
        return np.concatenate(rows, dtype=np.float32)

    def predict(self, images: Iterable[ImageSource], *, none_of_these: bool = False) -> list[Any]:
        """The likeliest label of each image.

        Args:
            images: Paths, PIL images or arrays, of any size. Put a single image in a list.
            none_of_these: Whether to answer None for an image that is unlike every class.
        """
        return self.labels_for(self.predict_proba(images, none_of_these=none_of_these))

    def labels_for(self, probabilities: NDArray[np.float32]) -> list[Any]:
        """What `predict` answers, without running the network again.

        Args:
            probabilities: What `predict_proba` returned.
        """
        of_classes, of_none = np.split(probabilities, [len(self.classes)], 1)
        answers = zip(of_classes.argmax(1), of_none.sum(1), strict=True)
        return [None if none > 0.5 else self.classes[index] for index, none in answers]

    def preprocess(self, images: Iterable[ImageSource]) -> Pixels:
        """What the Keras model takes: [images, height, width, channels], from 0 to 255.

        Args:
            images: Paths, PIL images or arrays, of any size. Put a single image in a list.
        """
        pixels = np.array([self._preprocessing.pixels(x) for x in _several(images)], np.uint8)
        return pixels.reshape(-1, *self._preprocessing.shape)

    def keras_model(self) -> Any:
        """The classifier in Keras's own layers. Its outputs are in the order of `classes`."""
        import keras

        from stepsmith.adaptation.networks.in_keras import sequential
        from stepsmith.kinds.few_shot.backbone.keras_export import backbone_classifier

        if isinstance(self._model, BackboneSpec):
            parts = self._network, self._tensors, self._context
            return backbone_classifier(self._model.name, self._preprocessing.side, *parts)
        sign = -1 if self._inverted else 1
        rescaling = keras.layers.Rescaling(sign / 255, offset=float(self._inverted))
        first = [keras.Input(self._preprocessing.shape), rescaling]
        return sequential(first, self._network, self._tensors, self._context, "softmax")

    def export(self, path: str | PathLike[str]) -> None:
        """Save a `.keras` model that loads without stepsmith.

        Args:
            path: The file to write. Its name must end in `.keras`.
        """
        from stepsmith.adaptation.networks.in_keras import save_model

        save_model(self.keras_model(), path)

    def _inputs(self, pixels: Pixels) -> NDArray[np.float32]:
        if not isinstance(self._model, BackboneSpec):
            return network_inputs(pixels, self._inverted)
        # Rounded as a job stores them, so that its test holds for this classifier.
        features = extractor(self._model.name, self._preprocessing.side)(pixels)
        return features.astype(np.float16).astype(np.float32)

    def _predict_batch(self, inputs: NDArray[np.float32]) -> list[Array]:
        """The probabilities, and the nearness to each class."""
        # Padded to a power of two, since each size compiles anew; and to at least 2, since oneDNN
        # takes a kernel ten times slower for a single image.
        size = 2 ** max(1, (len(inputs) - 1).bit_length())
        padded = np.resize(inputs, (size, *inputs.shape[1:]))
        found = self._compiled.predict(self._tensors, self._context, self._support, padded)
        return [np.asarray(each)[: len(inputs)] for each in found]


def _several(images: Iterable[ImageSource]) -> Iterable[ImageSource]:
    if isinstance(images, str | PathLike | Image.Image) or _is_one_picture(images):
        raise InputError("expected a list of images; put a single image in a list")
    return images


def _is_one_picture(images: object) -> bool:
    """The rows of an RGB array would otherwise pass for grey images three pixels wide."""
    return isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] in (1, 3, 4)


def _index_labels(labels: Iterable[Hashable], images: int) -> tuple[list[Any], NDArray[np.int32]]:
    # Array scalars become Python's own, so that equal labels are one class.
    plain = [np.asarray(label).item() if hasattr(label, "__array__") else label for label in labels]
    if len(plain) != images:
        raise InputError(f"got {images} images but {len(plain)} labels")
    if any(label != label for label in plain):
        raise InputError("a label is NaN; leave out the images that have no label")
    classes: list[Any] = list(dict.fromkeys(plain))
    if len(classes) < 2:
        raise InputError(f"a classifier needs examples of at least 2 classes, not {len(classes)}")
    with suppress(TypeError):  # labels with no order stay as they came
        classes = sorted(classes)
    index_of = {label: index for index, label in enumerate(classes)}
    return classes, np.array([index_of[label] for label in plain], np.int32)


class _Compiled:
    def __init__(self, method: MethodSpec, network: Network) -> None:
        self._network = network
        self._unroll = Unroll(rule_for(method), method.inner_steps)
        self.adapt = compiled(self._adapt)
        self.predict = compiled(self._predict)

    def _adapt(
        self, phi: NamedArrays, support: Examples, batches: Array | None
    ) -> tuple[NamedArrays, NamedArrays, Examples]:
        """Every tensor of the network, its context, and the support set as the head sees it."""
        task = AdaptationTask(self._network, support, batches, queries=support, fixed={})
        task, carry = self._unroll.start(phi, task)
        end, _ = self._unroll.advance(phi, task, carry, tf.constant(self._unroll.total_steps))
        adapted = dict(zip(self._network.adapted, end.params, strict=True))
        context = task.context(end.params)
        embedded = self._network.embedded(end.params, task.support.images, context)
        return start_of(phi) | adapted, context, Examples(embedded, support.labels)

    def _predict(
        self, tensors: NamedArrays, context: NamedArrays, support: Examples, images: Array
    ) -> tuple[Array, Array]:
        network, x = self._network, self._network.through_frozen(tensors, images, context)
        params = [tensors[name] for name in network.adapted]
        near = nearness(support, network.embedded(params, x, context), network.classes)
        return tf.nn.softmax(network.logits(params, x, context)), near


@lru_cache(maxsize=8)
def _compile(method: MethodSpec, network: Network) -> _Compiled:
    """Compiling takes a second and adapting milliseconds, so classifiers share their graphs."""
    return _Compiled(method, network)
