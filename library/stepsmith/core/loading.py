"""Loading TensorFlow quickly, in stepsmith's own processes."""

import gc
import importlib
import sys
from typing import Any, cast

_KERAS_PART = "keras.src.optimizers"


def load_tensorflow() -> None:
    """A library must not do this: earlier garbage is never freed, and Keras is hidden meanwhile.

    TensorFlow tries to import a part of Keras, and so SciPy, pandas and scikit-learn, which most
    jobs do not need. The garbage collector would search the new modules again and again. Together
    those are nearly half of the time.
    """
    modules = cast(dict[str, Any], sys.modules)
    hides_keras = modules.setdefault(_KERAS_PART, None) is None
    gc.disable()
    try:
        importlib.import_module("stepsmith.core.runtime")
    finally:
        gc.freeze()
        gc.enable()
        if hides_keras:
            del modules[_KERAS_PART]
