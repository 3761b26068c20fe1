"""Which GPUs a machine's workers take, named as `CUDA_VISIBLE_DEVICES` names them."""

import logging
import os
import shutil
import subprocess
import sys
from itertools import takewhile

from stepsmith_shared.errors import SetupError

log = logging.getLogger(__name__)

_UUID_PREFIXES = ("GPU-", "MIG-")


def chosen_gpus(option: str) -> list[str]:
    """The GPUs that `--gpus` means. As in any CUDA program, its numbers count the visible ones."""
    if option == "none":
        return []
    allowed = _allowed_gpus()
    if option == "all":
        usable = _usable_gpus()
        return usable if allowed is None else allowed[: len(usable)]
    visible = _usable_gpus() if allowed is None else allowed
    by_name = {str(number): gpu for number, gpu in enumerate(visible)}
    names = [name for name in _split(option) if name]
    for name in names:
        if name.startswith(_UUID_PREFIXES) and (allowed is None or name in allowed):
            by_name[name] = name
        if name not in by_name:
            source = "TensorFlow sees" if allowed is None else "CUDA_VISIBLE_DEVICES allows"
            raise SetupError(
                f"--gpus names {name!r}, which is not among the GPUs that {source}; "
                f"it takes {', '.join(['all', 'none', *by_name])}"
            )
    return list(dict.fromkeys(by_name[name] for name in names))


def _allowed_gpus() -> list[str] | None:
    """None if the variable is not set. CUDA reads it up to the first entry that is no GPU."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    return list(
        takewhile(lambda name: name.isdigit() or name.startswith(_UUID_PREFIXES), _split(listed))
    )


def _usable_gpus() -> list[str]:
    """TensorFlow's numbers for them. Another process asks, as it could never be unloaded."""
    if not shutil.which("nvidia-smi"):
        return []
    script = (
        "from stepsmith.core.runtime import tf; print(len(tf.config.list_physical_devices('GPU')))"
    )
    asked = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    if asked.returncode:
        raise SetupError(
            f"TensorFlow does not start: {asked.stderr.strip().rpartition(chr(10))[2]}"
        )
    count = int(asked.stdout)
    if not count and _allowed_gpus() != []:
        log.warning("TensorFlow can use no GPU here; the `gpu` extra has its libraries")
    return list(map(str, range(count)))


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]
