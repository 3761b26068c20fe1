"""Read an upload in a process of its own: `python -m stepsmith_api.ingestion ORDER`.

Decoding there cannot hold up other requests, and a file that exhausts memory or crashes a decoder
takes only that process. Its stdout is a `Report`, and it ends at once when its stdin closes.
"""

import os
import resource
import signal
import sys
from typing import IO

import anyio
from pydantic import BaseModel

from stepsmith.core.parts import Part
from stepsmith.data.images.dataset_file import Skipped
from stepsmith.data.images.facts import DatasetFacts
from stepsmith.data.ingest.build import build_dataset_file
from stepsmith.data.ingest.layout import AmbiguousLayoutError, Folders
from stepsmith.errors import InputError, TooLargeError
from stepsmith_api.interruption import server_is_stopping
from stepsmith_shared.errors import DiskFullError, StorageError
from stepsmith_shared.lifeline import child_command, when_asked_to_stop, without_the_token
from stepsmith_shared.storage.base import explained

MAX_MEMORY_BYTES = 6 * 2**30

_ERRORS = {
    error.__name__: error
    for error in (AmbiguousLayoutError, TooLargeError, InputError, DiskFullError, StorageError)
}
"""The more specific first."""


class Order(BaseModel):
    archive_fd: int
    out_fd: int
    seed: int
    folders: Folders | None


class Details(BaseModel):
    class_names: dict[Part, list[str]]
    skipped: list[Skipped]


class Report(BaseModel):
    found: tuple[DatasetFacts, Details] | None = None
    error: str = ""
    message: str = ""


async def ingest(
    archive: IO[bytes], out: IO[bytes], seed: int, folders: Folders | None
) -> tuple[DatasetFacts, Details]:
    """Cancelling this kills the reader."""
    order = Order(archive_fd=archive.fileno(), out_fd=out.fileno(), seed=seed, folders=folders)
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
            explained("keep", "the images"),
            open(order.archive_fd, "rb") as archive,
            open(order.out_fd, "wb") as out,
        ):
            index = build_dataset_file(archive, out, order.seed, order.folders)
    except (InputError, StorageError) as error:
        name = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
        return Report(error=name, message=str(error))
    except MemoryError:
        message = f"reading the dataset takes more than {MAX_MEMORY_BYTES:,} bytes of memory"
        return Report(error=TooLargeError.__name__, message=message)
    names = {part: [each.name for each in classes] for part, classes in index.parts.items()}
    return Report(found=(index.facts, Details(class_names=names, skipped=index.skipped)))


if __name__ == "__main__":
    when_asked_to_stop(lambda: os._exit(1))
    report = _report(Order.model_validate_json(sys.argv[1]))
    sys.stdout.buffer.write(report.model_dump_json().encode())
