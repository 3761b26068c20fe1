"""Gets a backbone's file: from the operator's folder, the Hub's local cache, or its publisher."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stepsmith.core import paths
from stepsmith.errors import BackboneUnavailableError
from stepsmith.spec.backbones import BACKBONES

log = logging.getLogger(__name__)

_FILE = "model.safetensors"
_ANSWER_SECONDS = 10


def checked_content(name: str) -> bytes:
    """The publisher's safetensors file. The bytes that are returned are those that were checked."""
    path = _placed(name)
    try:
        if not path.exists():
            path = _from_hub(name).resolve()
        content = path.read_bytes()
    except OSError as error:
        raise _unavailable(name, f"could not read {path} ({error.strerror})") from error
    if (found := hashlib.sha256(content).hexdigest()) != BACKBONES[name].sha256:
        raise BackboneUnavailableError(
            f"{path} is cut short, damaged or not the file of {name}: its {len(content):,} bytes "
            f"have the SHA-256 checksum {found}, and should have {BACKBONES[name].sha256}. "
            f"Delete it to have it downloaded again, or replace it with {_address(name)}"
        )
    return content


def fetch(name: str, on_progress: Callable[[], None]) -> None:
    """Download the file if it is not here. `on_progress` is called as bytes come, and may raise."""
    try:
        if not os.path.exists(_placed(name)):
            _from_hub(name, on_progress)
    except BackboneUnavailableError:
        on_progress()  # If it was a stop that ended the download, that is no failure.
        raise


def _from_hub(name: str, on_progress: Callable[[], None] | None = None) -> Path:
    # The client reads this once, on import.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    repository, revision = BACKBONES[name].repository, BACKBONES[name].revision
    if isinstance(cached := hub.try_to_load_from_cache(repository, _FILE, revision=revision), str):
        return Path(cached)
    log.info("Downloading the backbone %s", name)
    try:
        # With no network, the download would keep retrying for up to several minutes.
        url = hub.hf_hub_url(repository, _FILE, revision=revision)
        hub.get_hf_file_metadata(url, token=False, timeout=_ANSWER_SECONDS)
        bar = _bar_that_calls(on_progress) if on_progress else None
        return Path(
            hub.hf_hub_download(repository, _FILE, revision=revision, token=False, tqdm_class=bar)
        )
    except Exception as error:  # The client's transports have no error class in common.
        # An error's text can quote a mirror's address, with its password.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise _unavailable(name, f"could not download the backbone {name} ({cause})") from error


def _bar_that_calls(on_progress: Callable[[], None]) -> Any:
    """The client reports only to a progress bar. This one shows nothing."""
    from huggingface_hub.utils.tqdm import tqdm

    class Calling(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            on_progress()

    return Calling


def _unavailable(name: str, what_failed: str) -> BackboneUnavailableError:
    return BackboneUnavailableError(
        f"{what_failed}. Get {_address(name)} and save it as {_placed(name)}, or set "
        f"STEPSMITH_BACKBONE_DIR to a folder that holds {name}/{_FILE}. "
        'A job with "model": {"kind": "conv4"} needs no download'
    )


def _placed(name: str) -> Path:
    return paths.backbone_dir() / name / _FILE


def _address(name: str) -> str:
    backbone = BACKBONES[name]
    return f"https://huggingface.co/{backbone.repository}/resolve/{backbone.revision}/{_FILE}"
