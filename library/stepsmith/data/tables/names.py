"""The names of a table's columns."""

import unicodedata
from collections.abc import Collection, Mapping

from stepsmith.data.tables import limits
from stepsmith.errors import InputError


def column_names(given: Mapping[int, str]) -> tuple[dict[int, str], list[str]]:
    """A name of its own for the column at each place, and a note on each that had none."""
    tidy = {
        place: unicodedata.normalize("NFC", " ".join(name.split()))[: limits.MAX_NAME_LENGTH]
        for place, name in given.items()
    }
    names, notes, used, taken = {}, [], set(), set(tidy.values())
    for place, name in tidy.items():
        if not name or name in used:
            fault = f"repeats the name {name!r}" if name else "has no name"
            name = f"{name or 'column'}_{place + 1}"
            while name in taken:
                name += "_"
            notes.append(f"Column {place + 1} {fault}, and is called {name!r}.")
        names[place] = name
        used.add(name)
    return names, notes


def found_name(name: str, among: Collection[str]) -> str | None:
    """Letter case, spaces and underscores may differ, if only one column then fits."""
    if name in among:
        return name
    alike = [each for each in among if _plain(each) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def no_column(name: str, among: Collection[str]) -> InputError:
    listed = ", ".join(map(repr, list(among)[:30])) + (", …" if len(among) > 30 else "")
    return InputError(f"the table has no column {name[:200]!r}; it has {listed or 'none'}")


def _plain(name: str) -> str:
    return "".join(name.replace("_", " ").casefold().split())
