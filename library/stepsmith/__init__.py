"""Learn how to train: meta-train an update rule, and use it in your own code."""

import importlib
import sys
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepsmith import layers, optimizers
    from stepsmith.client import Client
    from stepsmith.learned import load, pretrained
    from stepsmith.local import train
    from stepsmith.resources.families import Workload

__all__ = ["Client", "Workload", "layers", "load", "optimizers", "pretrained", "train"]
__version__ = version("stepsmith")

# Importing TensorFlow takes seconds, so the public names load on first use.
_LAZY_MODULES = ("layers", "optimizers")
_LAZY_NAMES = {
    "Client": "client",
    "Workload": "resources.families",
    "load": "learned",
    "pretrained": "learned",
    "train": "local",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"stepsmith.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"stepsmith.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'stepsmith' has no attribute {name!r}")


# `keras.models.load_model` finds only registered classes. Registering is free once Keras is loaded.
if "keras" in sys.modules:
    for _name in _LAZY_MODULES:
        __getattr__(_name)
