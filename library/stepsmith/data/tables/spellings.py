"""The ways in which a cell of text can spell a number or a date, and SQL that converts each."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from stepsmith.data.tables.columns import LARGEST_EXACT
from stepsmith.data.tables.database import TextColumn

Spelling = Literal[
    "whole", "id", "point", "comma", "lone_point", "lone_comma",
    "date", "day-first", "month-first", "either_first",
    "blank", "truth", "adorned", "other",
]  # fmt: skip
"""`lone_point` is 1.234, whose mark may be either kind. `adorned` is $12, 12 kg or (12)."""

NUMBERS: tuple[Spelling, ...] = ("whole", "id", "point", "comma", "lone_point", "lone_comma")
DATES: tuple[Spelling, ...] = ("date", "day-first", "month-first", "either_first")
DATE_FORMATS = {"day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}

_CELLS_AT_ONCE = 500_000
_COLUMNS_AT_ONCE = 25
_SIGN = "[-+−]?"
_SPACES = r"\p{Zs}’''"
_BLANK = r"(?i)n/?a|[-+]?(nan|inf(inity)?)|null|none|<na>|nat|\\n|[-–—?.]|#(n/a|[a-z/0]+[!?])"
_ADORNED = (
    rf"{_SIGN}\p{{Sc}} ?{_SIGN}[\d.,]+|\(\p{{Sc}}?[\d.,]+\)|[\d.,]*\d-"
    rf"|{_SIGN}\d[\d.,]*\p{{Zs}}?(\p{{Sc}}|%)|{_SIGN}\d([\d.,]*\p{{Zs}}|\d*[.,]\d+)[^\d\s]{{1,8}}"
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = [
    day + year
    for day in ("%d-%b-", "%d %b ", "%d %B ", "%b %d, ", "%B %d, ")
    for year in ("%y", "%Y")
]
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"


class Tally(NamedTuple):
    cells: int
    different: int
    first_row: int
    """Counted from 1."""
    first: str

    def __str__(self) -> str:
        return f"{self.first[:60]!r} in row {self.first_row:,}"


Census = dict[Spelling, Tally]


def censuses_of(columns: Mapping[str, TextColumn], rows: int) -> dict[str, Census]:
    """Every cell is looked at, since a stray one may be anywhere."""
    names = list(columns)
    censuses: dict[str, Census] = {name: {} for name in names}
    # Short columns share a query, which takes longer to prepare than to run.
    at_once = max(1, _CELLS_AT_ONCE // max(rows, _CELLS_AT_ONCE // _COLUMNS_AT_ONCE))
    for start in range(0, len(names), at_once):
        different = " UNION ALL ".join(
            f"SELECT {number} AS number, x, count(*) AS cells, min(place) AS place "
            f"FROM {columns[name].cells} WHERE x IS NOT NULL GROUP BY x"
            for number, name in enumerate(names[start : start + at_once], start)
        )
        for number, spelling, *tally in columns[names[start]].database.rows(
            f"SELECT number, {_SPELLING} AS spelling, sum(cells), count(*), min(place) + 1, "
            f"arg_min(x, place) FROM ({different}) GROUP BY number, spelling"
        ):
            censuses[names[number]][spelling] = Tally(*tally)
    return censuses


def count(census: Census, spellings: Collection[Spelling]) -> int:
    return sum(tally.cells for spelling, tally in census.items() if spelling in spellings)


def as_number(decimal: str) -> str:
    thousands = "," if decimal == "point" else "."
    plain = f"translate(regexp_replace(x, '[{thousands}{_SPACES}]', '', 'g'), ',−', '.-')"
    truth = "CASE lower(x) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    quick = "TRY_CAST(x AS DOUBLE), " if decimal == "point" else ""
    return f"coalesce({quick}TRY_CAST({plain} AS DOUBLE), {truth})"


def as_date(order: str) -> str:
    return f"CASE WHEN {_IS_YEAR_LAST} THEN {_year_last(order)} ELSE {_PLAIN_DATE} END"


def _parsed(cell: str, formats: Collection[str]) -> str:
    return f"try_strptime({cell}, {[day + time for day in formats for time in _TIMES]})"


def _year_last(order: str) -> str:
    days = [DATE_FORMATS[order].replace("Y", "y"), DATE_FORMATS[order]]
    return _parsed(rf"regexp_replace(x, '{_YEAR_LAST}', '\1-\2-\3')", days)


def _is(pattern: str) -> str:
    return f"regexp_full_match(x, '{pattern}')"


def _decimal(mark: str, thousands: str) -> str:
    groups = (
        rf"([{thousands}]\d{{3}})+|([{_SPACES}]\d{{3}})+|([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    whole = rf"(\d+|[1-9]\d{{0,2}}({groups}))"
    return _is(rf"{_SIGN}({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


# 1.2.10 is a version and not a date.
_IS_VERSION = _is(r"(\d\.\d+|\d+\.\d)\.\d\d")
_IS_YEAR_LAST = f"regexp_matches(x, '{_YEAR_LAST}') AND NOT {_IS_VERSION}"
_PLAIN_DATE = rf"""CASE
    WHEN regexp_matches(x, '^\d{{4}}[-/]\d\d?[-/]\d') THEN coalesce(
        TRY_CAST(x AS TIMESTAMPTZ)::TIMESTAMP, {_parsed("x", ["%Y-%m-%d", "%Y/%m/%d"])})
    WHEN regexp_matches(x, '^\d{{4}}\.') THEN {_parsed("x", ["%Y.%m.%d"])}
    WHEN regexp_matches(x, '\d\W[A-Za-z]{{3}}|[A-Za-z]{{3}} \d\d?,')
        THEN {_parsed("x", _NAMED_MONTHS)} END"""
_DAY, _MONTH = _year_last("day-first"), _year_last("month-first")
_IS_WHOLE, _IS_PADDED = _is(rf"{_SIGN}\d+"), _is(r"\+?0\d+")
_IS_LONE = {mark: _is(rf"{_SIGN}[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
_SPELLING = f"""CASE
    WHEN {_IS_WHOLE} THEN CASE
        WHEN {_IS_PADDED} OR length(x) > 15 AND coalesce(
            abs(TRY_CAST(x AS BIGINT)::HUGEINT) > {LARGEST_EXACT}, true) THEN 'id' ELSE 'whole' END
    WHEN {_IS_LONE["."]} THEN 'lone_point'
    WHEN {_IS_LONE[","]} THEN 'lone_comma'
    WHEN {_decimal(".", ",")} THEN
        CASE WHEN contains(x, '.') OR contains(x, ',') THEN 'point' ELSE 'whole' END
    WHEN {_decimal(",", ".")} THEN 'comma'
    WHEN {_is(_BLANK)} THEN 'blank'
    WHEN lower(x) IN ('true', 'false') THEN 'truth'
    WHEN {_IS_YEAR_LAST} THEN CASE
        WHEN try_strptime(left(x, 9), ['%y-%m-%d', '%y-%m-%d ']) IS NOT NULL THEN 'either_first'
        WHEN {_DAY} IS NULL THEN CASE WHEN {_MONTH} IS NULL THEN 'other' ELSE 'month-first' END
        WHEN {_MONTH} IS NULL THEN 'day-first'
        WHEN {_DAY} = {_MONTH} THEN 'date' ELSE 'either_first' END
    WHEN {_PLAIN_DATE} IS NOT NULL THEN 'date'
    WHEN {_is(_ADORNED)} THEN 'adorned'
    ELSE 'other' END"""
