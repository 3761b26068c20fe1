"""A data frame or a mapping of columns as an `.npz`, to upload."""

import zipfile
from typing import IO, Any

import numpy as np

from stepsmith.data.tables import limits
from stepsmith.data.tables.columns import checked_names, named_columns, plain_array


def pack_columns(source: Any, out: IO[bytes]) -> list[str]:
    """Text is left as it is, for the server to read. Returns the notes on the columns' names."""
    given = named_columns(source)
    names, notes = checked_names(given)
    size = 0
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for place, name in names.items():
            cells = plain_array(name, given[place][1])
            if cells.dtype == object:
                texts = [(cell or "").encode() for cell in cells]
                # An array gives each cell the room of the longest.
                limits.check_bytes(size + len(texts) * max(map(len, texts), default=0))
                cells = np.array(texts, bytes)
            elif np.ma.is_masked(cells):
                is_date = cells.dtype.kind == "M"
                empty = np.datetime64("NaT") if is_date else np.nan
                cells = np.ma.filled(cells if is_date else cells.astype(float), empty)
            limits.check_bytes(size := size + cells.nbytes)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(cells), allow_pickle=False)
    return notes
