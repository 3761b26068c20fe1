"""Configurations as Keras writes them, made without Keras so that tests can alter them."""

import numpy as np

from stepsmith.data.models.stored import StoredModel


def described(class_name, module="keras.layers", **config):
    return {"module": module, "class_name": class_name, "config": config, "registered_name": None}


def entry(*shape):
    return described("InputLayer", name="x", batch_shape=[None, *shape], dtype="float32")


def dense(name="hidden", units=3, **more):
    return described("Dense", name=name, units=units, **more)


def sequential(*layers, name="model"):
    return described("Sequential", "keras", name=name, layers=list(layers))


def tensor(name, claimed=(None, 1)):
    config = {"shape": list(claimed), "dtype": "float32", "keras_history": [name, 0, 0]}
    return {"class_name": "__keras_tensor__", "config": config}


def called(layer, *args, **kwargs):
    nodes = [{"args": list(args), "kwargs": kwargs}] if args else []
    return layer | {"name": layer["config"]["name"], "inbound_nodes": nodes}


def functional(*layers, outputs=None):
    ends = [[name, 0, 0] for name in outputs or [layers[-1]["name"]]]
    config = {"layers": list(layers), "input_layers": ["x", 0, 0], "output_layers": ends}
    return described("Functional", "keras.src.models.functional", name="model", **config)


def operation(class_name, *args, **config):
    return called(described(class_name, "keras.src.ops.numpy", name="op", **config), *args)


SMALL = sequential(entry(2), dense())


def small_weights(fill=1.0):
    return {"hidden/0": np.full((2, 3), fill, "float32"), "hidden/1": np.zeros(3, "float32")}


def model_file(config=SMALL, weights=None):
    """Unchecked, as any program could send it."""
    return StoredModel(config, weights).to_bytes()
