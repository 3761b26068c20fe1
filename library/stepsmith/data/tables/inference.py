"""Decide what each column of text holds, or say why that cannot be known."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from stepsmith.data.tables.facts import ColumnFormat, ColumnType
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.spellings import (
    DATE_FORMATS,
    DATES,
    NUMBERS,
    Census,
    Spelling,
    Tally,
    count,
)
from stepsmith.errors import InputError

_STRAY_SHARE = 0.1
"""With more other cells than this among its numbers or dates, a column is text."""
_FEW_CATEGORIES = 20
"""So few values, such as `36 months` and `60 months`, lose nothing by being categories."""
_SPELLINGS: dict[ColumnType, tuple[Spelling, ...]] = {"number": NUMBERS, "date": DATES}


class AmbiguousTableError(InputError):
    """The table can be read in two ways, and only the user knows which is meant."""

    code = "ambiguous_table"


def type_of(name: str, census: Census, notes: list[str]) -> ColumnType:
    given: Census = {spelling: tally for spelling, tally in census.items() if spelling != "blank"}
    cells = count(given, given)
    if "id" in given and not given.keys() & {"point", "comma", "lone_point", "lone_comma"}:
        if count(given, ["whole"]) > count(given, ["id"]):
            notes.append(f"{name!r} is read as text, because of ids such as {given['id']}.")
        return "text"
    as_text = f"or give the option `text` with {name!r} to read the column as categories"
    if 2 * count(given, ["adorned"]) > cells:
        different = sum(tally.different for tally in given.values())
        if different > min(_FEW_CATEGORIES, cells / 2):
            raise AmbiguousTableError(
                f"the column {name!r} holds numbers with a unit or a symbol, such as "
                f"{given['adorned']}. Write plain numbers, {as_text}"
            )
        notes.append(f"{name!r} is read as text, because of cells such as {given['adorned']}.")
    for kind, spellings in _SPELLINGS.items():
        strays = cells - count(given, spellings)
        if not strays:
            return kind
        if strays < cells - strays or (strays == 1 and cells == 2):
            stray = _first(given, given.keys() - spellings)
            if strays <= max(2, _STRAY_SHARE * cells) or "adorned" in given:
                raise AmbiguousTableError(
                    f"the column {name!r} holds {kind}s, but also {stray} ({strays:,} such in "
                    f"all). Mend or empty those cells, {as_text}. If that row is the real header, "
                    "give the option `skip_rows`"
                )
            notes.append(f"{name!r} is read as text, because of cells such as {stray}.")
    return "text"


def check_type(wanted: ColumnFormat, census: Census) -> None:
    """Of later rows, which must be read as the training table was."""
    allowed = {"blank", *_SPELLINGS[wanted.type], *(["truth"] if wanted.type == "number" else [])}
    if strays := census.keys() - allowed:
        raise InputError(
            f"the column {wanted.name!r} should hold {wanted.type}s, as it did in training, but "
            f"has {_first(census, strays)}"
        )


@dataclass(frozen=True)
class Conventions:
    """The decimal mark and the order of day and month, which one column may show for another."""

    options: TableOptions
    delimiter: str | None
    shown: frozenset[Spelling]

    @classmethod
    def of(
        cls, censuses: Iterable[Census], options: TableOptions, delimiter: str | None
    ) -> "Conventions":
        return cls(options, delimiter, frozenset(each for census in censuses for each in census))

    def decimal(self, name: str, census: Census, trained: ColumnFormat | None) -> str:
        if mark := _own(name, census, ("point", "comma"), self.options.decimal, "decimal"):
            return mark
        lone = [each for each in ("lone_point", "lone_comma") if each in census]
        if not lone:
            return "point"
        if len(elsewhere := self.shown & {"point", "comma"}) == 1:
            return next(iter(elsewhere))
        if lone == ["lone_point"] and self.delimiter in (",", None):
            return "point"
        if trained and trained.thousands:
            return "point" if trained.thousands == "," else "comma"
        if len(lone) == 1 and (trained or (lone == ["lone_point"] and self.delimiter != ";")):
            return lone[0].removeprefix("lone_")
        raise AmbiguousTableError(
            f"in the column {name!r}, the mark in {_first(census, lone)} may be a decimal mark or "
            "stand between thousands. Give the option `decimal`, as `point` or `comma`"
        )

    def date_order(self, name: str, census: Census, trained: ColumnFormat | None) -> str | None:
        """None if the dates are the same in either order."""
        if not census.keys() & {"either_first", *DATE_FORMATS}:
            return None
        if order := _own(name, census, ("day-first", "month-first"), self.options.dates, "dates"):
            return order
        for order, pattern in DATE_FORMATS.items():
            if trained and trained.date_format == pattern:
                return order
        if len(elsewhere := self.shown & DATE_FORMATS.keys()) == 1:
            return next(iter(elsewhere))
        fix = "give the option `dates`, as `day-first` or `month-first`"
        raise AmbiguousTableError(
            f"in the column {name!r}, {census['either_first']} does not show which number is "
            f"the day. Write dates as 2024-12-31{'' if trained else f', or {fix}'}"
        )


def _own(
    name: str, census: Census, both: tuple[Spelling, Spelling], told: str | None, option: str
) -> str | None:
    """Which of two conventions the user has named, or else the column's own cells show."""
    shown = [each for each in both if each in census]
    if len(shown) == 2:
        first, second = (census[each] for each in both)
        raise InputError(
            f"the column {name!r} is written in two ways: it has {first}, and {second}. Write all "
            f"its cells alike, or give the option `text` with {name!r}"
        )
    if told and shown and shown != [told]:
        raise InputError(
            f"the option `{option}` is `{told}`, but the column {name!r} has {census[shown[0]]}"
        )
    return told or next(iter(shown), None)


def _first(census: Census, spellings: Collection[str]) -> Tally:
    found = (tally for spelling, tally in census.items() if spelling in spellings)
    return min(found, key=lambda tally: tally.first_row)
