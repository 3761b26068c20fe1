"""Tables as people save them give the result of clean ones, or a message that names the cause."""

import datetime
import io
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from stepsmith.data.tables import limits, table_file
from stepsmith.data.tables.database import QueryError, scratch_file, sealed_database
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.packing import pack_columns
from stepsmith.data.tables.reading import is_table, read_as_written, read_table, read_whole_table
from stepsmith.data.tables.table import Texts, facts_of
from stepsmith.data.tables.writing import cells_as_text, write_csv
from stepsmith.errors import DatasetUnavailableError, InputError, TooLargeError
from stepsmith.resources import base
from stepsmith.resources.local import LocalResources
from tests.support.images import class_files, zipped

CLEAN = "id,day,sales,town\n007,2024-02-01,1200.5,Zürich\n012,2024-02-13,-3.25,\n#1,,,NA\n"
CELLS = {
    "id": ("text", ["007", "012", "#1"]),
    "day": ("date", ["2024-02-01", "2024-02-13", ""]),
    "sales": ("number", ["1200.5", "-3.25", ""]),
    "town": ("text", ["Zürich", "", "NA"]),
}
COLUMNS = {
    "id": ["007", "012", "#1"],
    "day": [datetime.date(2024, 2, 1), datetime.date(2024, 2, 13), None],
    "sales": [1200.5, -3.25, None],
    "town": ["Zürich", None, "NA"],
}
EUROPEAN = "id;day;sales;town\n007;01.02.2024;1.200,5;Zürich\n012;13.02.2024;-3,25;\n#1;;;NA\n"


def file(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def read(content, **options):
    return read_whole_table(file(content), TableOptions(**options))


def shown(table):
    return {name: (table.formats[name].type, cells_as_text(x)) for name, x in table.columns.items()}


def npz(**arrays):
    np.savez_compressed(out := io.BytesIO(), **arrays)
    return out.getvalue()


def parquet(tmp_path, query):
    duckdb.connect().execute(f"COPY ({query}) TO '{tmp_path}/t.parquet'")
    return (tmp_path / "t.parquet").read_bytes()


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Sales report\n\n" + EUROPEAN,
    "padded title": "Sales report,,,\nExported,today,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n012", "\n\n  \n,,,\n012") + ",,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", ").replace("ü", "u\u0308"),
    "month first": CLEAN.replace("2024-02-01", "2/1/24").replace("2024-02-13", "2/13/24 0:00"),
    "named months": CLEAN.replace("2024-02-01", "01-Feb-2024"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("-3", "−3"),
    "spaced thousands": EUROPEAN.replace("1.200,5", "1\u00a0200,500"),
    "marks for empty cells": CLEAN.replace("#1,,", "#1,n/a,#DIV/0!"),
    "infinity": CLEAN.replace("#1,,", "#1,,-inf"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert shown(read(content)) == CELLS


def test_frames_mappings_parquet_and_packed_frames_read_as_the_file_does(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    stored = parquet(tmp_path, f"FROM read_csv('{tmp_path}/t.csv', comment = '')")
    frames = [COLUMNS, pd.DataFrame(COLUMNS).convert_dtypes(), pl.DataFrame(COLUMNS)]
    for source in (tmp_path / "t.csv", file(stored), *frames):
        assert shown(read_table(source)) == CELLS
    for frame in frames:
        pack_columns(frame, packed := io.BytesIO())
        assert shown(read_table(packed)) == CELLS


REFUSED = {
    "a,b\n1,x\n2,x\nabout 3,x\n": "'a' holds numbers, but also 'about 3' in row 3",
    "a,b\n2024-01-01,x\n2024-01-02,x\n2024-02-30,x\n": "holds dates, but also '2024-02-30'",
    "a,b\n$1.50,x\n$2.50,x\n": r"a unit or a symbol, such as '\$1.50' in row 1",
    "a;b\n1,234;x\n": "'1,234' in row 1 may be a decimal mark .* `decimal`",
    "a;b\n1.234;x\n": "'1.234' in row 1 may be a decimal mark",
    "a;b\n1.5;x\n1,5;x\n": "written in two ways",
    "a,b\n01/02/2024,x\n": "'01/02/2024' in row 1 does not show which .* `dates`",
    "a,b\n24-01-31,x\n": "does not show which number is the day",
    "a,b\n13/02/2024,x\n02/13/2024,x\n": "written in two ways",
    "a,b,c\n1,2,3\n4,5\n6,7,8\n": "row 2 of the table, '4, 5', does not have the header's 3",
    "a,b\n1,2,3\n4,5,6\n": "row 1 .* does not have the header's 2",
    "a,b\n" + "1,2\n" * 5000 + "1,2,3\n": "line 5,002 of the file",
    'a,b\n1,x\n2,"y\n3,z\n': "a quote that is never closed",
    "a,b\n" + "1,x\n" * 5000 + '2,"y\n3,z\n': "quote in row 5,001 of the table is never closed",
    "a,b\nx,1\ny,2\nTotal,3\n": "row 3 .* is a total",
    "1.5,x\n2.5,y\n": "holds numbers and not the columns' names",
    "a, kg;b, m\n1,5;2,5\n": "two kinds of separator",
    "a,b\n1,é\n".encode("cp1252"): "nor text in utf-8.* `encoding`",
    "a,b\n1,2\n".encode("utf-16"): "option `encoding`.* utf-16",
    "a,b\n1,2\n".encode("utf-16-le"): "nor text.* utf-16-le",
    "a," * 100_000: "more than 2,000 columns",
    "a,b\n": "no rows",
    "": "empty",
    "just some words\n": "nor a table",
    b"PAR1\x15 and no more": "Parquet file is damaged",
    npz(a=[1, 2], b=[1]): "'a' has 2 and 'b' has 1",
    npz(a=[1], b=np.array([{}])): "`b` should be an array of numbers or text",
    npz(a=[1], b=[1j]): "'b' is complex128",
    zipped({"xl/workbook.xml": b""}): "save it as CSV",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "first_column"),
    [
        ("a;b\n1,234;x\n", {"decimal": "comma"}, ("number", ["1.234"])),
        ("a;b\n1,234;x\n", {"decimal": "point"}, ("number", ["1234"])),
        ("a;b\n1.234;2,5\n", {}, ("number", ["1234"])),
        ("a,b\n01/02/2024,x\n", {"dates": "month-first"}, ("date", ["2024-01-02"])),
        ("a,b\n01/02/2024,13/02/2024\n", {}, ("date", ["2024-02-01"])),
        ("a,b\n2024-01-01T01:30+02:00,x\n", {}, ("date", ["2023-12-31T23:30"])),
        ("a,b\n2024-01-01 1:30 PM,x\n", {}, ("date", ["2024-01-01T13:30"])),
        ("a,b\n1,x\n2,x\n3a,x\n", {"text": ["a"]}, ("text", ["1", "2", "3a"])),
        ("a,b\n€,x\n".encode("cp1252"), {"encoding": "cp1252"}, ("text", ["€"])),
        ("Made,today\na,b\n1,2\n", {"skip_rows": 1}, ("number", ["1"])),
        ("a;b, m\n1,5;2,5\n", {"delimiter": "semicolon"}, ("number", ["1.5"])),
        ("a,b\n9007199254740993,x\n1,x\n", {}, ("text", ["9007199254740993", "1"])),
        ("a,b\n1.2.10,x\n1.3.11,x\n", {}, ("text", ["1.2.10", "1.3.11"])),
    ],
)
def test_an_option_or_another_column_settles_a_doubt(content, options, first_column):
    assert shown(read(content, **options))["a"] == first_column


def test_what_the_reader_did_unasked_is_noted():
    table = read("Report\n,a,a,b\n0,n/a,Cat,1\n1,2,cat,2\n2,3,cat,03\n")
    assert list(table.columns) == ["column_1", "a", "a_3", "b"]
    notes = " ".join(facts_of(table).notes)
    for part in ("'Report'", "has no name", "repeats", "'n/a' in row 1", "'Cat' and 'cat'", "'03'"):
        assert part in notes


def test_each_column_of_a_wide_table_gets_its_own_type():
    table = read_table({f"c{n}": ["x" if n % 7 else str(n)] for n in range(30)})
    numbers = {name: cells for name, (kind, cells) in shown(table).items() if kind == "number"}
    assert numbers == {f"c{n}": [str(n)] for n in range(0, 30, 7)}


def test_long_ids_keep_their_digits_beside_empty_cells(tmp_path):
    ids = {"a": [2**53 + 1, None]}
    stored = parquet(tmp_path, f"SELECT unnest([{2**53 + 1}, NULL]) AS a")
    for source in (ids, pd.DataFrame(ids, dtype="Int64"), pl.DataFrame(ids), file(stored)):
        assert shown(read_table(source)) == {"a": ("text", ["9007199254740993", ""])}


def test_arrays_are_columns_but_images_with_labels_are_no_table(tmp_path):
    grid = np.arange(8.0).reshape(2, 2, 2)
    stored = parquet(tmp_path, f"SELECT unnest({grid.tolist()}) AS x")
    for source in (file(npz(x=grid)), file(stored), {"x": grid.tolist()}):
        cells = read_table(source).columns["x"]
        assert (cells.dtype, cells.tolist()) == (np.float32, grid.tolist())
    for source in ({"x": [[1], [1, 2]]}, file(parquet(tmp_path, "SELECT unnest([[1], []]) x"))):
        with pytest.raises(InputError, match=r"one shape|differ in length"):
            read_table(source)
    assert is_table(file(npz(images=grid, group=[1, 2])))
    assert not is_table(file(npz(images=grid, labels=[1, 2], group=[1, 2])))
    assert not is_table(file(zipped(class_files(["a", "b"]))))


@pytest.fixture(scope="module")
def formats():
    rows = "007;1;13/02/2024;TRUE;1.200\n012;x1;14/02/2024;FALSE;2,5\n013;x2;;TRUE;"
    return facts_of(read(f"id;code;day;ok;sales\n{rows}")).columns


def test_later_rows_are_read_as_the_training_table_was(formats):
    values = {"id": [7], "code": [1.0], "day": ["01/02/2024"], "ok": [True], "sales": [1300]}
    written = "Sales;ID;code;day;ok;other\n1.300;007;1;01/02/2024;true;?\n"
    for source in (file(written), values, pd.DataFrame(values), pl.DataFrame(values)):
        assert shown(read_table(source, formats)) == {
            "id": ("text", ["007"]),
            "code": ("text", ["1"]),
            "day": ("date", ["2024-02-01"]),
            "ok": ("text", ["TRUE"]),
            "sales": ("number", ["1300"]),
        }


@pytest.mark.parametrize("cells", [[], [None], [np.nan]])
def test_no_rows_and_empty_cells_still_get_the_training_types(formats, cells):
    names = [each.name for each in formats]
    sources = [dict.fromkeys(names, cells), *([] if cells else [file(",".join(names))])]
    for source in sources:
        table = read_table(source, formats)
        assert (table.rows, table.columns["day"].dtype) == (len(cells), "datetime64[us]")
        assert isinstance(table.columns["id"], Texts)
        assert {cell for _, column in shown(table).values() for cell in column} <= {""}


def test_later_rows_that_do_not_fit_are_refused(formats):
    assert list(read_table({"id": ["1"]}, formats[:2], optional=["code"]).columns) == ["id"]
    with pytest.raises(InputError, match="no column 'code'; it has 'id'"):
        read_table({"id": ["1"]}, formats[:2])
    with pytest.raises(InputError, match=r"'sales' should hold numbers.* 'many' in row 2"):
        read_table({"sales": [1, "many"]}, formats[4:])
    with pytest.raises(InputError, match="'day' should hold dates, not numbers"):
        read_table({"day": [45322]}, formats[2:3])


def test_rows_are_written_back_as_they_were_but_never_as_formulas():
    content = "a;=b\n007;-1,50\n;\n=1+1; @x\n-2e3;-1+A1\n"
    columns = read_as_written(file(content), TableOptions())
    write_csv(out := io.BytesIO(), [columns, *zip(*columns.values(), strict=True)])
    assert out.getvalue().decode() == "a,'=b\n007,\"-1,50\"\n'=1+1,' @x\n-2e3,'-1+A1\n"


def test_the_reader_opens_only_the_file_that_it_is_given(tmp_path):
    (tmp_path / "other.csv").write_text("a,b\nother,1\n")
    (tmp_path / "*.csv").write_text(f"a,b'); FROM '{tmp_path}/other.csv\nown,1\n")
    assert shown(read_table(tmp_path / "*.csv", options=TableOptions(delimiter="comma")))["a"] == (
        "text",
        ["own"],
    )
    with scratch_file() as own, sealed_database(own) as database:
        for query in (f"FROM '{tmp_path}/other.csv'", "SET enable_external_access = true"):
            with pytest.raises(QueryError, match=r"disabled by configuration|locked"):
                database.rows(query)
        settings = dict(database.rows("SELECT name, value FROM duckdb_settings()"))
    assert {settings[f"auto{x}_known_extensions"] for x in ("load", "install")} == {"false"}


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_ROWS", 999, "rows"),
        ("MAX_COLUMNS", 1, "columns"),
        ("MAX_CELLS", 1999, "cells"),
        ("MAX_BYTES", 3000, "bytes"),
    ],
)
def test_a_table_over_a_limit_is_refused(limit, value, unit, tmp_path, monkeypatch):
    packed = npz(a=np.zeros(1000), b=np.zeros(1000))
    stored = parquet(tmp_path, "SELECT 1 AS a, [1, 1] AS b FROM range(1000)")
    monkeypatch.setattr(limits, limit, value)
    for content in ("a,b\n" + "1,2\n" * 1000, packed, stored):
        with pytest.raises(TooLargeError, match=f"more than {value:,} {unit}"):
            read(content)


def test_a_small_parquet_file_of_much_text_is_refused(tmp_path, monkeypatch):
    stored = parquet(tmp_path, "SELECT 1 AS a, repeat('x', 1000) AS b FROM range(50000)")
    monkeypatch.setattr(limits, "DATABASE_BYTES", 2**24)
    with pytest.raises(TooLargeError, match="bytes of memory"):
        read(stored)


def test_stored_columns_load_alone_and_damage_is_noticed(monkeypatch):
    table = read(EUROPEAN)
    stored = io.BytesIO()
    assert table_file.write_table(table, stored) == facts_of(table)
    whole = table_file.read_stored(stored, list(CELLS))
    assert (shown(whole), whole.formats) == (CELLS, table.formats)

    damaged = bytearray(stored.getvalue())
    damaged[zipfile.ZipFile(stored).getinfo("3.json").header_offset - 1] ^= 1  # in `sales`
    assert shown(table_file.read_stored(file(damaged), ["town"])) == {"town": CELLS["town"]}
    with pytest.raises(DatasetUnavailableError, match="damaged"):
        table_file.read_stored(file(damaged), ["sales"])
    monkeypatch.setattr(table_file, "FORMAT_VERSION", 0)
    with pytest.raises(DatasetUnavailableError, match="newer release"):
        table_file.read_stored(stored, ["town"])


def test_a_local_spec_names_a_table_by_path_or_as_built_in(tmp_path, monkeypatch):
    monkeypatch.setitem(base.BUILT_IN_TABLES, "shops", lambda: COLUMNS)
    (path := tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    with LocalResources() as resources:
        for name in (str(path), "shops"):
            assert resources.table_facts(name).column("sales").missing == 1
            assert shown(resources.table(name, ["day"])) == {"day": CELLS["day"]}
            with pytest.raises(InputError, match="is a table, but this task needs images"):
                resources.splits(name)
        for name in (str(tmp_path), "digits"):
            with pytest.raises(InputError, match="holds images, but this task needs a table"):
                resources.table_facts(name)
