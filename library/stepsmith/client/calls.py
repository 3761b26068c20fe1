"""One method for each thing that the API does."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import IO, Any, Self, TypeAlias, cast
from urllib.parse import quote

import httpx

from stepsmith import paths
from stepsmith.client.documents import (
    Dataset,
    DatasetSummary,
    Event,
    Job,
    Sweep,
    Worker,
)
from stepsmith.client.transport import Transport, new_key
from stepsmith.errors import InputError, ServiceError
from stepsmith.ingest.layout import Folders
from stepsmith.ingest.limits import MAX_UPLOAD_BYTES, refuse_above
from stepsmith.ingest.packing import pack_folder
from stepsmith.result import Result
from stepsmith.series import Curves
from stepsmith.spec import SpecSource, read_spec
from stepsmith.status import ENDED, Status

AnyPath: TypeAlias = str | PathLike[str]
Progress: TypeAlias = Callable[[int, int], None]
"""Bytes so far, and in all."""

_POLL_SECONDS = 0.5
_CHUNK_BYTES = 2**20


class Client:
    """`url` and `token` default to `STEPSMITH_URL` and `STEPSMITH_TOKEN`.

    Every call is safe to repeat, and is repeated for up to `patience` seconds of an outage. A job,
    a sweep or a dataset is named by its id, or by what an earlier call returned.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience: float = 120
    ) -> None:
        url = url or os.environ.get("STEPSMITH_URL") or "http://127.0.0.1:8000"
        self._transport = Transport(url, token or os.environ.get("STEPSMITH_TOKEN"), patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.http.close()

    def submit(self, spec: SpecSource) -> Job:
        return cast(Job, self._create("/jobs", read_spec(spec)))

    def job(self, job: Job | str) -> Job:
        return cast(Job, self._get(_at("jobs", job)))

    def jobs(
        self, status: Status | None = None, *, sweep: str | None = None, search: str | None = None
    ) -> Iterator[Job]:
        """The newest first, through all pages."""
        return self._pages("/jobs", status=status, sweep=sweep, search=search)

    def wait(self, job: Job | str, on_update: Callable[[Job], None] = lambda job: None) -> Job:
        """Return the job once it has ended, whichever way."""
        return cast(Job, self._poll_to_end(_at("jobs", job), on_update))

    def cancel(self, job: Job | str) -> Job:
        return cast(Job, self._transport.call("POST", _at("jobs", job, "cancel")).json())

    def resume(self, job: Job | str) -> Job:
        self._transport.change("POST", _at("jobs", job, "resume"), if_done_before=409)
        return self.job(job)

    def delete(self, job: Job | str) -> None:
        self._transport.change("DELETE", _at("jobs", job), if_done_before=404)

    def events(self, job: Job | str) -> Iterator[Event]:
        """From the first step to the job's end. A broken stream goes on where it was."""
        headers, pause = dict[str, str](), self._transport.pauses()
        while True:
            try:
                path = _at("jobs", job, "events")
                with self._transport.opened("GET", path, headers=headers) as answer:
                    for headers["Last-Event-ID"], event in _events_of(answer):
                        pause = self._transport.pauses()
                        yield event
                        if event.name == "status" and event.data["status"] in ENDED:
                            return
                pause(self._transport.unreachable("the stream was closed"))
            except ServiceError as error:
                pause(error)

    def metrics(
        self,
        job: Job | str,
        names: Sequence[str] = (),
        after: int = 0,
        max_points: int | None = None,
    ) -> Curves:
        wanted = [names] if isinstance(names, str) else list(names)
        path = _at("jobs", job, "metrics")
        return _curves(self._get(path, names=wanted, after=after, max_points=max_points))

    def export_csv(self, job: Job | str, path: AnyPath) -> Path:
        """A row for each step, and a column for each series."""
        answer = self._transport.call("GET", _at("jobs", job, "metrics"), params={"format": "csv"})
        paths.write_whole(Path(path), answer.content)
        return Path(path)

    def export_tensorboard(self, job: Job | str, folder: AnyPath) -> Path:
        """An event file in `folder`/<job id>, so that one folder can hold many jobs."""
        from stepsmith.tensorboard_file import write_events

        return write_events(self.metrics(job), Path(folder, self.job(job)["id"]))

    def result(self, job: Job | str) -> Result:
        answer = self._transport.call("GET", _at("jobs", job, "result"))
        return Result.model_validate_json(answer.content)

    def logs(self, job: Job | str) -> str:
        return self._transport.call("GET", _at("jobs", job, "logs")).text

    def download(
        self, job: Job | str, path: AnyPath, *, on_progress: Progress = lambda done, total: None
    ) -> Path:
        """Save the job's φ, verified against the server's checksum."""

        def fetch() -> tuple[bytes, str]:
            content = bytearray()
            with self._transport.opened("GET", _at("jobs", job, "weights")) as answer:
                for chunk in answer.iter_bytes():
                    content += chunk
                    on_progress(len(content), int(answer.headers.get("Content-Length", 0)))
            return bytes(content), answer.headers.get("ETag", "")

        content, etag = self._transport.retried(fetch)
        if hashlib.sha256(content).hexdigest() not in etag:
            raise ServiceError("the weights were damaged on the way; download them again", 200)
        paths.write_whole(Path(path), content)
        return Path(path)

    def submit_sweep(
        self, spec: SpecSource, values: Mapping[str, Sequence[Any]], name: str = ""
    ) -> Sweep:
        """A job for each combination, such as `{"seed": [0, 1], "outer.steps": [100, 300]}`."""
        lists = {path: list(each) for path, each in values.items()}
        request = {"name": name, "spec": read_spec(spec), "values": lists}
        return cast(Sweep, self._create("/sweeps", request))

    def sweep(self, sweep: Sweep | str) -> Sweep:
        return cast(Sweep, self._get(_at("sweeps", sweep)))

    def wait_for_sweep(
        self, sweep: Sweep | str, on_update: Callable[[Sweep], None] = lambda sweep: None
    ) -> Sweep:
        return cast(Sweep, self._poll_to_end(_at("sweeps", sweep), on_update))

    def cancel_sweep(self, sweep: Sweep | str) -> Sweep:
        return cast(Sweep, self._transport.call("POST", _at("sweeps", sweep, "cancel")).json())

    def resume_sweep(self, sweep: Sweep | str) -> Sweep:
        """Queue its cancelled and failed jobs again."""
        self._transport.change("POST", _at("sweeps", sweep, "resume"), if_done_before=409)
        return self.sweep(sweep)

    def delete_sweep(self, sweep: Sweep | str) -> None:
        self._transport.change("DELETE", _at("sweeps", sweep), if_done_before=404)

    def upload(
        self,
        path: AnyPath,
        name: str | None = None,
        *,
        seed: int = 0,
        folders: Folders | None = None,
        on_progress: Progress = lambda done, total: None,
    ) -> Dataset:
        """A folder, zip, tar or npz. Returns the dataset, whose `id` a spec can name.

        `folders` is `merge` if `day0/cat` and `day1/cat` are one class, and `separate` if two.
        """
        source = Path(path).expanduser()
        query = {"name": source.resolve().name[:200] if name is None else name, "seed": seed}
        query |= {"folders": folders} if folders else {}
        if not source.is_dir():
            with source.open("rb") as file:
                return self._send(file, query, on_progress)
        with tempfile.TemporaryFile(dir=paths.home()) as packed:
            left_out = pack_folder(source, packed)
            dataset = self._send(packed, query, on_progress)
        dataset["skipped"] += [each.model_dump() for each in left_out]
        return dataset

    def datasets(self) -> Iterator[DatasetSummary]:
        return self._pages("/datasets")

    def delete_dataset(self, dataset: DatasetSummary | str) -> None:
        self._transport.change("DELETE", _at("datasets", dataset), if_done_before=404)

    def workers(self) -> list[Worker]:
        return cast(list[Worker], self._get("/workers")["items"])

    def health(self) -> dict[str, Any]:
        """Asked once. Its `status` is `down` if the database, the broker or the storage is."""
        try:
            answer = self._transport.http.get("/health")
            return {key: answer.json()[key] for key in ("status", "version", "checks", "workers")}
        except (httpx.TransportError, ValueError, KeyError) as error:
            raise self._transport.unreachable(error) from None

    def _get(self, path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self._transport.call("GET", path, params=given).json()

    def _create(self, path: str, document: Mapping[str, Any]) -> Any:
        try:
            content = json.dumps(document)
        except TypeError as error:
            raise InputError(f"a spec holds only what JSON can: {error}") from None
        return self._transport.call("POST", path, content=content, headers=new_key()).json()

    def _pages(self, path: str, **query: Any) -> Iterator[Any]:
        cursor = None
        while True:
            page = self._get(path, cursor=cursor, **query)
            yield from page["items"]
            if not (cursor := page["next"]):
                return

    def _poll_to_end(self, path: str, on_update: Callable[[Any], None]) -> Any:
        while True:
            on_update(document := self._get(path))
            if document["status"] in ENDED:
                return document
            time.sleep(_POLL_SECONDS)

    def _send(self, file: IO[bytes], query: dict[str, Any], on_progress: Progress) -> Dataset:
        total = file.seek(0, os.SEEK_END)
        refuse_above(MAX_UPLOAD_BYTES, total, "bytes")

        class Chunks:
            """From the start for each try."""

            def __iter__(self) -> Iterator[bytes]:
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
                    on_progress(file.tell(), total)

        answer = self._transport.call(
            "POST",
            "/datasets",
            params=query,
            content=Chunks(),
            headers={"Content-Length": str(total), **new_key()},
            timeout=httpx.Timeout(60, read=None),  # the answer comes when every image is read
        )
        return cast(Dataset, answer.json())


def _at(collection: str, named: Mapping[str, Any] | str, *more: str) -> str:
    name = named if isinstance(named, str) else named["id"]
    if not name.strip("."):
        raise InputError(f"{name!r} is no id")
    return "/".join(["", collection, quote(name, safe=""), *more])


def _curves(document: Mapping[str, Any]) -> Curves:
    return {
        name: {"steps": series["steps"], "values": [float(value) for value in series["values"]]}
        for name, series in document["series"].items()
    }


def _events_of(answer: httpx.Response) -> Iterator[tuple[str, Event]]:
    """With their ids. An event that was cut off has no blank line after it, and is dropped."""
    fields: dict[str, str] = {}
    rest = b""
    # Not `iter_lines`, which also splits at separators that a job's name may hold.
    for chunk in answer.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line:
                name, _, fields[name] = line.decode().partition(": ")
            elif name := fields.pop("event", ""):
                data = json.loads(fields["data"])
                yield fields["id"], Event(name, _curves(data) if name == "points" else data)
