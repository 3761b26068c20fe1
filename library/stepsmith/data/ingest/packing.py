"""Make a folder into an archive that can be uploaded."""

import shutil
import zipfile
from pathlib import Path
from typing import IO

from stepsmith.data.images.dataset_file import Skipped
from stepsmith.data.ingest.entries import folder_entries


def pack_folder(folder: Path, out: IO[bytes]) -> list[Skipped]:
    """Returns what was left out. Hidden files, such as `.env`, never leave the machine."""
    skipped = []
    with zipfile.ZipFile(out, "w") as archive:
        for entry in folder_entries(folder):
            path = "/".join(entry.path)
            if entry.flaw:
                skipped.append(Skipped(path=path, reason=entry.flaw))
                continue
            try:
                file = entry.open()
            except OSError as error:
                skipped.append(Skipped(path=path, reason=f"cannot be read: {error.strerror}"))
                continue
            with file, archive.open(path, "w") as member:
                shutil.copyfileobj(file, member)
    return skipped
