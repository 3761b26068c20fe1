"""Read CSV files of up to 10 million rows as the server does, and measure its time and memory.

Each row has an id with leading zeros, a day-first date, a category, a count and two decimals.
"""

import resource
import tempfile
from pathlib import Path

import anyio
import duckdb
from support.tiny import Parser

from stepsmith.data.tables.limits import MAX_ROWS
from stepsmith.errors import TooLargeError
from stepsmith_api.ingestion import UploadOptions, ingest

ROWS = """
    SELECT lpad((i // 100)::VARCHAR, 6, '0') AS store,
        strftime(DATE '2020-01-01' + (i % 1000)::INTEGER, '%d/%m/%Y') AS day,
        ['north', 'south', 'west'][1 + i % 3] AS region, i % 500 AS visits,
        (hash(i) % 10000) / 100 AS price, (hash(i, 1) % 100000000) / 100 AS sales
    FROM range({}) AS rows(i)"""


def measure(path: Path) -> tuple[int | None, float, float]:
    """The rows, or None if they were refused; CPU seconds; and the largest reader so far, in MB."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with path.open("rb") as upload, tempfile.TemporaryFile() as stored:
        try:
            rows = anyio.run(ingest, upload, stored, UploadOptions())[0].rows
        except TooLargeError:
            rows = None
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return rows, seconds, after.ru_maxrss / 1000


if __name__ == "__main__":
    tiny = Parser(__doc__).options().tiny
    print(f"{'rows':>12} {'file MB':>8} {'CPU s':>7} {'reader MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for size in (1000,) if tiny else (10**5, 10**6, 10**7):
            duckdb.execute(f"COPY ({ROWS.format(size)}) TO '{path}'")
            rows, seconds, megabytes = measure(path)
            assert rows == size
            print(f"{size:12,} {path.stat().st_size / 1e6:8.0f} {seconds:7.1f} {megabytes:10.0f}")
        if not tiny:
            path.write_text("a,b\n" + "1,2\n" * (MAX_ROWS + 1))
            rows, seconds, _ = measure(path)
            assert rows is None
            print(f"{MAX_ROWS + 1:,} rows are refused in {seconds:.1f} s of CPU time.")
