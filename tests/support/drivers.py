"""One way to step a learned optimizer in Keras and in PyTorch, on gradients from NumPy."""

import h5py
import numpy as np

from stepsmith.core.runtime import tf

import keras  # isort: skip


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


class _Driver:
    def descend(self, steps, after_each=lambda: None):
        """On half the sum of squares."""
        for _ in range(steps):
            self.step(self.values())
            after_each()
        return self.values()


class KerasDriver(_Driver):
    def __init__(self, phi, starts, total_steps=None, dtype="float32", lr=1.0, **options):
        self._model, self._dtype = keras.Model(), dtype
        self.tensors = [
            self._model.add_weight(start.shape, "zeros", dtype, name=f"tensor{n}")
            for n, start in enumerate(starts)
        ]
        self._model.built = True
        self._model.set_weights(starts)
        if (axis := options.pop("stack_axis", None)) is not None:
            options["stack_axes"] = {"tensor": axis}
        self.use(phi.keras_optimizer(total_steps, learning_rate=lr, **options))

    def use(self, optimizer):
        self.optimizer = optimizer
        self._model.compile(optimizer)
        optimizer.build(self.tensors)

    def values(self):
        return [each.numpy().astype("float32") for each in self.tensors]

    def step(self, gradients):
        gradients = [None if g is None else tf.cast(g, self._dtype) for g in gradients]
        self.optimizer.apply(gradients, self.tensors)
        return self.values()

    def set_rate(self, rate):
        self.optimizer.learning_rate = rate

    def save(self, folder):
        self._model.save_weights(path := folder / "run.weights.h5")
        return path

    def save_without_phi(self, folder):
        """As 0.1.0 did."""
        with h5py.File(path := self.save(folder), "r+") as file:
            del file["optimizer/vars/phi"]
        return path

    def load(self, path):
        self._model.load_weights(path)

    def state_size(self):
        return sum(each.numpy().nbytes for each in self.optimizer.variables)


class TorchDriver(_Driver):
    def __init__(self, phi, starts, total_steps=None, dtype="float32", **options):
        import torch

        self._torch, self._dtype = torch, getattr(torch, dtype)
        self.tensors = [torch.tensor(x, dtype=self._dtype, requires_grad=True) for x in starts]
        self.optimizer = phi.torch_optimizer(self.tensors, total_steps, **options)

    def values(self):
        return [each.detach().float().numpy().copy() for each in self.tensors]

    def step(self, gradients):
        for tensor, g in zip(self.tensors, gradients, strict=True):
            tensor.grad = None if g is None else self._torch.tensor(g, dtype=self._dtype)
        self.optimizer.step()
        return self.values()

    def set_rate(self, rate):
        self.optimizer.param_groups[0]["lr"] = rate

    def save(self, folder):
        self._torch.save(self.optimizer.state_dict(), path := folder / "run.pt")
        return path

    def save_without_phi(self, folder):
        del (state := self.optimizer.state_dict())["param_groups"][0]["phi"]
        self._torch.save(state, path := folder / "run.pt")
        return path

    def load(self, path):
        self.optimizer.load_state_dict(self._torch.load(path, weights_only=True))

    def state_size(self):
        return sum(x.nbytes for state in self.optimizer.state.values() for x in state.values())
