"""Read an upload in a process of its own: `python -m stepsmith_api.ingestion ORDER`.

Decoding there cannot hold up other requests, and a file that exhausts memory or crashes a decoder
takes only that process. Its stdout is a `Report`, and it ends at once when its stdin closes.
"""

import os
import resource
import signal
import sys
from typing import IO, Any, Literal, TypeAlias

import anyio
from pydantic import BaseModel, ConfigDict, Field

from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.layout import AmbiguousLayoutError, Folders
from stepsmith.data.tables.facts import TableFacts
from stepsmith.data.tables.inference import AmbiguousTableError
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.reading import is_table, read_whole_table
from stepsmith.data.tables.table_file import write_table
from stepsmith.errors import InputError, TooLargeError
from stepsmith_api.interruption import server_is_stopping
from stepsmith_shared.errors import DiskFullError, StorageError
from stepsmith_shared.lifeline import child_command, when_asked_to_stop, without_the_token
from stepsmith_shared.storage.base import explained

MAX_MEMORY_BYTES = 6 * 2**30

_ERRORS = {
    error.__name__: error
    for error in (
        AmbiguousLayoutError,
        AmbiguousTableError,
        TooLargeError,
        InputError,
        DiskFullError,
        StorageError,
    )
}
"""The more specific first."""


Found: TypeAlias = tuple[DatasetFacts | TableFacts, dict[str, Any]]
"""The facts, and the details that a list of datasets leaves out."""


class UploadOptions(TableOptions):
    model_config = ConfigDict(extra="ignore")

    kind: Literal["images", "table"] | None = None
    """By default, the content decides."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the split of images."""
    folders: Folders | None = None
    """Whether `day0/cat` and `day1/cat` are one class or two. Needed only if there are such."""


class Order(BaseModel):
    archive_fd: int
    out_fd: int
    options: UploadOptions


class Report(BaseModel):
    found: Found | None = None
    error: str = ""
    message: str = ""


async def ingest(archive: IO[bytes], out: IO[bytes], options: UploadOptions) -> Found:
    """Cancelling this kills the reader."""
    order = Order(archive_fd=archive.fileno(), out_fd=out.fileno(), options=options)
    async with await anyio.open_process(
        child_command(__name__, order.model_dump_json()),
        stderr=None,
        pass_fds=[order.archive_fd, order.out_fd],
        env=without_the_token(os.environ) | {"OPENBLAS_NUM_THREADS": "1"},  # each reserves memory
        start_new_session=True,  # Ctrl-C is for the server
    ) as child:
        assert child.stdout is not None
        output = b"".join([chunk async for chunk in child.stdout])
        exit_code = await child.wait()
    if exit_code == -signal.SIGTERM:  # a service manager signals every process at once
        raise server_is_stopping()
    if exit_code:
        raise InputError("reading the dataset crashed; the server's log may have the cause")
    report = Report.model_validate_json(output)
    if report.found is None:
        raise _ERRORS[report.error](report.message)
    return report.found


def _report(order: Order) -> Report:
    os.nice(10)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if hard_limit == resource.RLIM_INFINITY or hard_limit > MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, hard_limit))
    try:
        with (
            explained("keep", "the dataset"),
            open(order.archive_fd, "rb") as archive,
            open(order.out_fd, "wb") as out,
        ):
            return Report(found=_read(archive, out, order.options))
    except (InputError, StorageError) as error:
        name = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
        return Report(error=name, message=str(error))
    except MemoryError:
        message = f"reading the dataset takes more than {MAX_MEMORY_BYTES:,} bytes of memory"
        return Report(error=TooLargeError.__name__, message=message)


def _read(archive: IO[bytes], out: IO[bytes], options: UploadOptions) -> Found:
    if options.kind == "table" or (options.kind is None and is_table(archive)):
        return write_table(read_whole_table(archive, options), out), {}
    index = build_dataset_file(archive, out, options.seed, options.folders)
    names = {part: [each.name for each in classes] for part, classes in index.parts.items()}
    return index.facts, {"class_names": names, "skipped": [dict(x) for x in index.skipped]}


if __name__ == "__main__":
    when_asked_to_stop(lambda: os._exit(1))
    report = _report(Order.model_validate_json(sys.argv[1]))
    sys.stdout.buffer.write(report.model_dump_json().encode())
