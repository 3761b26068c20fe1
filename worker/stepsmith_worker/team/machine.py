"""What the bits of a work item's result depend on, beside the item."""

import hashlib
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from stepsmith.core.cores import usable_cores
from stepsmith.core.runtime import tf


def this_machine() -> str:
    processor = [platform.system(), platform.machine()]
    with suppress(OSError):  # Virtual machines give many processors one name, but not one model.
        lines = r"^(?:model name|model|cpu family|CPU part)\s*:.*"
        processor += sorted(set(re.findall(lines, Path("/proc/cpuinfo").read_text(), re.MULTILINE)))
    gpus = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    libraries = tf.__version__, np.__version__, os.environ.get("XLA_FLAGS")
    facts = processor, list(gpus), usable_cores(), libraries
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
