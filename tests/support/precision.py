import numpy as np

from stepsmith.core.runtime import tf


def in_float64(structure):
    def convert(value):
        is_float = getattr(value, "dtype", None) in (np.float32, tf.float32)
        return tf.cast(value, tf.float64) if is_float else value

    return tf.nest.map_structure(convert, structure)
