"""Fetch the files of a built-in dataset."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import pooch

from stepsmith.core import paths
from stepsmith.errors import DatasetUnavailableError

log = logging.getLogger(__name__)


def obtain(dataset: str, source_url: str, names: Sequence[str], name: str, md5: str) -> Path:
    """One of the dataset's `names`. Only a download is checked here, by its checksum.

    A file that the user placed may be repacked, so its reader checks it by its structure.
    """
    folder = paths.data_dir() / dataset
    if not (folder / name).exists():
        mirror = os.environ.get(f"STEPSMITH_{dataset.upper()}_URL") or source_url
        log.info("Downloading %s", name)
        try:
            pooch.retrieve(f"{mirror.rstrip('/')}/{name}", f"md5:{md5}", name, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise DatasetUnavailableError(
                f"could not download {name} ({cause}). Get {' and '.join(names)} "
                f"from {source_url} and put them, still compressed, in {folder}"
            ) from error
    return folder / name
