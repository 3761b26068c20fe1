"""Read an upload in a process of its own: `python -m stepsmith_api.ingestion OUT_FD SEED`.

Decoding there cannot hold up other requests, and a file that exhausts memory or crashes a decoder
takes only that process. The archive is its stdin, and its stdout is a `Report`.
"""

import os
import resource
import sys
from typing import IO

import anyio
from pydantic import BaseModel

from stepsmith.data.dataset_file import Skipped
from stepsmith.data.facts import DatasetFacts, Part
from stepsmith.errors import InputError, TooLargeError
from stepsmith.ingest.build import build_dataset_file
from stepsmith_shared.errors import StorageError

MAX_MEMORY_BYTES = 6 * 2**30

_ERRORS = {error.code: error for error in (InputError, TooLargeError, StorageError)}


class Details(BaseModel):
    class_names: dict[Part, list[str]]
    skipped: list[Skipped]


class Report(BaseModel):
    found: tuple[DatasetFacts, Details] | None = None
    code: str = ""
    message: str = ""


async def ingest(archive: IO[bytes], out: IO[bytes], seed: int) -> tuple[DatasetFacts, Details]:
    child = await anyio.run_process(
        [sys.executable, "-P", "-m", __name__, str(out.fileno()), str(seed)],
        stdin=archive,
        stderr=None,
        pass_fds=[out.fileno()],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each would reserve memory
        check=False,
    )
    if child.returncode:
        raise InputError("reading the dataset crashed; the server's log may have the cause")
    report = Report.model_validate_json(child.stdout)
    if report.found is None:
        raise _ERRORS[report.code](report.message)
    return report.found


def _report(out_fd: int, seed: int) -> Report:
    os.nice(10)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if hard_limit == resource.RLIM_INFINITY or hard_limit > MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, hard_limit))
    try:
        with open(out_fd, "wb") as out:
            index = build_dataset_file(sys.stdin.buffer, out, seed)
    except InputError as error:
        return Report(code=error.code, message=str(error))
    except MemoryError:
        message = f"reading the dataset takes more than {MAX_MEMORY_BYTES:,} bytes of memory"
        return Report(code=TooLargeError.code, message=message)
    except OSError as error:
        return Report(
            code=StorageError.code, message=f"could not keep the images: {error.strerror}"
        )
    names = {part: [each.name for each in classes] for part, classes in index.parts.items()}
    return Report(found=(index.facts, Details(class_names=names, skipped=index.skipped)))


if __name__ == "__main__":
    sys.stdout.buffer.write(_report(int(sys.argv[1]), int(sys.argv[2])).model_dump_json().encode())
