"""One method for each thing that the API does."""

import hashlib
import io
import json
import os
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import IO, Any, Self, TypeAlias, cast
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from stepsmith.client.documents import (
    Dataset,
    DatasetSummary,
    Event,
    Job,
    Model,
    ModelSummary,
    Sweep,
    Worker,
)
from stepsmith.client.transport import Transport, new_key
from stepsmith.core import paths
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.ingest.limits import MAX_UPLOAD_BYTES, refuse_above
from stepsmith.data.ingest.packing import pack_folder
from stepsmith.data.tables.options import TableOptions
from stepsmith.data.tables.packing import pack_columns
from stepsmith.errors import InputError, ServiceError
from stepsmith.formats.result import Result
from stepsmith.formats.series import Curves
from stepsmith.formats.status import ENDED, Status
from stepsmith.spec import SpecSource, read_spec

AnyPath: TypeAlias = str | PathLike[str]
Progress: TypeAlias = Callable[[int, int], None]
"""Bytes so far, and in all."""

_POLL_SECONDS = 0.5
_CHUNK_BYTES = 2**20


class Client:
    """A client for the HTTP API.

    Jobs, sweeps, datasets and models are dictionaries. Wherever a method takes one that the server
    has, give its id or what an earlier call returned. A refusal raises `ServiceError`.

    Args:
        url: The server. By default `STEPSMITH_URL`, or else http://127.0.0.1:8000.
        token: By default `STEPSMITH_TOKEN`. Your own server on this machine needs none.
        patience: For how many seconds of an outage a call is repeated. That is always safe.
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
        """Close the connections, as the end of a `with` block does."""
        self._transport.http.close()

    def submit(self, spec: SpecSource) -> Job:
        """Queue a job, and return it.

        Args:
            spec: A mapping, or the path of a JSON or YAML file.
        """
        return cast(Job, self._create("/jobs", read_spec(spec)))

    def job(self, job: Job | str) -> Job:
        """The job as it is now.

        Args:
            job: The job, or its id.
        """
        return cast(Job, self._get(_at("jobs", job)))

    def jobs(
        self, status: Status | None = None, *, sweep: str | None = None, search: str | None = None
    ) -> Iterator[Job]:
        """The jobs, the newest first, through all pages.

        Args:
            status: Only those that have it.
            sweep: Only those of the sweep with this id.
            search: A part of the name, a task kind, or the start of the id.
        """
        return self._pages("/jobs", status=status, sweep=sweep, search=search)

    def wait(self, job: Job | str, on_update: Callable[[Job], None] = lambda job: None) -> Job:
        """Return the job once it has ended, whichever way.

        Args:
            job: The job, or its id.
            on_update: Called with the job twice a second.
        """
        return cast(Job, self._poll_to_end(_at("jobs", job), on_update))

    def cancel(self, job: Job | str) -> Job:
        """Stop a job. It keeps its checkpoint.

        Args:
            job: The job, or its id.
        """
        return cast(Job, self._transport.call("POST", _at("jobs", job, "cancel")).json())

    def resume(self, job: Job | str) -> Job:
        """Queue a cancelled or failed job again, from its last checkpoint.

        Args:
            job: The job, or its id.
        """
        self._transport.change("POST", _at("jobs", job, "resume"), if_done_before=409)
        return self.job(job)

    def delete(self, job: Job | str) -> None:
        """Remove an ended job, with its curves, log and files.

        Args:
            job: The job, or its id.
        """
        self._transport.change("DELETE", _at("jobs", job), if_done_before=404)

    def events(self, job: Job | str) -> Iterator[Event]:
        """A job's events, from its first step to its end. A broken stream goes on where it was.

        Args:
            job: The job, or its id.
        """
        headers: dict[str, str] = {}

        def one_connection() -> Generator[Event, None, None]:
            with self._transport.opened(
                "GET", _at("jobs", job, "events"), headers=headers
            ) as answer:
                # The server's keep-alive comments arrive as events without data.
                for sent in (each for each in EventSource(answer).iter_sse() if each.data):
                    headers["Last-Event-ID"], data = sent.id, sent.json()
                    yield Event(sent.event, _curves(data) if sent.event == "points" else data)
            raise self._transport.unreachable("the stream was closed")

        stream = one_connection()

        def next_event() -> Event:
            nonlocal stream
            if (event := next(stream, None)) is None:  # The last try has ended that connection.
                event = next(stream := one_connection())
            return event

        try:
            while True:
                yield (event := self._transport.retried(next_event))
                if event.name == "status" and event.data["status"] in ENDED:
                    return
        finally:
            stream.close()

    def metrics(
        self,
        job: Job | str,
        names: Sequence[str] = (),
        after: int = 0,
        max_points: int | None = None,
    ) -> Curves:
        """For each series, its `steps` and `values`.

        Args:
            job: The job, or its id.
            names: The series, such as `loss`. By default, all of them.
            after: Only steps greater than this.
            max_points: Thin each series to this many points, and keep its extremes.
        """
        wanted = [names] if isinstance(names, str) else list(names)
        path = _at("jobs", job, "metrics")
        return _curves(self._get(path, names=wanted, after=after, max_points=max_points))

    def export_csv(self, job: Job | str, path: AnyPath) -> Path:
        """Save the curves, with a row for each step and a column for each series.

        Args:
            job: The job, or its id.
            path: The file to write.
        """
        answer = self._transport.call("GET", _at("jobs", job, "metrics"), params={"format": "csv"})
        paths.write_whole(Path(path), answer.content)
        return Path(path)

    def export_tensorboard(self, job: Job | str, folder: AnyPath) -> Path:
        """Save the curves as a TensorBoard event file, and return its path.

        Args:
            job: The job, or its id.
            folder: The log folder. The file goes in a folder inside it that is named by the job's
                id.
        """
        from stepsmith.client.tensorboard_file import write_events

        return write_events(self.metrics(job), Path(folder, self.job(job)["id"]))

    def result(self, job: Job | str) -> Result:
        """The comparison of φ with the baselines, once the job has succeeded.

        Args:
            job: The job, or its id.
        """
        answer = self._transport.call("GET", _at("jobs", job, "result"))
        return Result.model_validate_json(answer.content)

    def logs(self, job: Job | str) -> str:
        """A job's log, as text.

        Args:
            job: The job, or its id.
        """
        return self._transport.call("GET", _at("jobs", job, "logs")).text

    def download(
        self, job: Job | str, path: AnyPath, *, on_progress: Progress = lambda done, total: None
    ) -> Path:
        """Save the job's best φ so far, verified against the server's checksum.

        Args:
            job: The job, or its id.
            path: The file to write.
            on_progress: Called with the bytes so far, and the bytes in all.
        """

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
        """Queue a job for each combination of values, and return the sweep.

        Args:
            spec: A mapping, or the path of a JSON or YAML file.
            values: By field, such as `{"seed": [0, 1], "outer.steps": [100, 300]}`.
            name: For people to read.
        """
        lists = {path: list(each) for path, each in values.items()}
        request = {"name": name, "spec": read_spec(spec), "values": lists}
        return cast(Sweep, self._create("/sweeps", request))

    def sweep(self, sweep: Sweep | str) -> Sweep:
        """The sweep as it is now, with its ranking.

        Args:
            sweep: The sweep, or its id.
        """
        return cast(Sweep, self._get(_at("sweeps", sweep)))

    def wait_for_sweep(
        self, sweep: Sweep | str, on_update: Callable[[Sweep], None] = lambda sweep: None
    ) -> Sweep:
        """Return the sweep once all its jobs have ended.

        Args:
            sweep: The sweep, or its id.
            on_update: Called with the sweep twice a second.
        """
        return cast(Sweep, self._poll_to_end(_at("sweeps", sweep), on_update))

    def cancel_sweep(self, sweep: Sweep | str) -> Sweep:
        """Stop those of a sweep's jobs that have not ended.

        Args:
            sweep: The sweep, or its id.
        """
        return cast(Sweep, self._transport.call("POST", _at("sweeps", sweep, "cancel")).json())

    def resume_sweep(self, sweep: Sweep | str) -> Sweep:
        """Queue a sweep's cancelled and failed jobs again.

        Args:
            sweep: The sweep, or its id.
        """
        self._transport.change("POST", _at("sweeps", sweep, "resume"), if_done_before=409)
        return self.sweep(sweep)

    def delete_sweep(self, sweep: Sweep | str) -> None:
        """Remove an ended sweep with its jobs.

        Args:
            sweep: The sweep, or its id.
        """
        self._transport.change("DELETE", _at("sweeps", sweep), if_done_before=404)

    def upload(
        self,
        path: AnyPath | Any,
        name: str | None = None,
        *,
        seed: int = 0,
        folders: Folders | None = None,
        table_options: Mapping[str, Any] | None = None,
        on_progress: Progress = lambda done, total: None,
    ) -> Dataset:
        """Send a table or labelled images, and return the dataset, whose `id` a spec can name.

        Args:
            path: A table is a CSV, TSV, Parquet or npz file, a pandas or Polars data frame, or a
                mapping from names to columns. Images are a folder, zip or tar with a folder for
                each class, or an npz of `images` and `labels`.
            name: For people to read. By default, the name of the path.
            seed: Decides the split of images.
            folders: Whether `day0/cat` and `day1/cat` are one class (`"merge"`) or two
                (`"separate"`).
            table_options: How to read a table, if an error asks for that: `decimal`, `dates`,
                `text`, `delimiter`, `skip_rows` or `encoding`.
            on_progress: Called with the bytes so far, and the bytes in all.
        """
        query = TableOptions.of(table_options).model_dump(exclude_defaults=True)
        query |= {"seed": seed} | ({"folders": folders} if folders else {})
        if not isinstance(path, str | PathLike):
            with tempfile.TemporaryFile(dir=paths.home()) as packed:
                notes = pack_columns(path, packed)
                query |= {"name": name or "", "kind": "table"}
                dataset = self._send_dataset(packed, query, on_progress)
            dataset["notes"] = notes + dataset["notes"]
            return dataset
        source = Path(path).expanduser()
        if source.suffix.lower() == ".keras":
            raise InputError(f"{source.name} is a model, so send it with upload_model")
        query["name"] = source.resolve().name[:200] if name is None else name
        if not source.is_dir():
            with source.open("rb") as file:
                return self._send_dataset(file, query, on_progress)
        with tempfile.TemporaryFile(dir=paths.home()) as packed:
            left_out = pack_folder(source, packed)
            dataset = self._send_dataset(packed, query, on_progress)
        dataset["skipped"] += [each.model_dump() for each in left_out]
        return dataset

    def datasets(self) -> Iterator[DatasetSummary]:
        """The built-in datasets, and then the uploads, the newest first."""
        return self._pages("/datasets")

    def delete_dataset(self, dataset: DatasetSummary | str) -> None:
        """Remove an upload that no queued or running job uses.

        Args:
            dataset: The dataset, or its id.
        """
        self._transport.change("DELETE", _at("datasets", dataset), if_done_before=404)

    def upload_model(
        self,
        model: AnyPath | Any,
        name: str | None = None,
        *,
        weights: bool = True,
        on_progress: Progress = lambda done, total: None,
    ) -> Model:
        """Send a Keras model as data, and return what was stored, whose `id` a spec can name.

        A model that holds anything but Keras's own layers raises `InputError`, and is not sent.

        Args:
            model: A Sequential or functional model, or the path of a `.keras` file.
            name: For people to read. By default, the name of the path or of the model.
            weights: False sends only the architecture, so that jobs draw fresh weights.
            on_progress: Called with the bytes so far, and the bytes in all.
        """
        from stepsmith.data.models.conversion import converted

        file = io.BytesIO(converted(model, weights).to_bytes())
        if name is None:
            name = (Path(model) if isinstance(model, str | PathLike) else model).name[:200]
        return cast(Model, self._send("/models", file, {"name": name}, on_progress))

    def model(self, model: ModelSummary | str) -> Model:
        """An uploaded model, with its configuration.

        Args:
            model: The model, or its id.
        """
        return cast(Model, self._get(_at("models", model)))

    def models(self) -> Iterator[ModelSummary]:
        """The uploaded models, the newest first."""
        return self._pages("/models")

    def delete_model(self, model: ModelSummary | str) -> None:
        """Remove a model that no queued or running job uses.

        Args:
            model: The model, or its id.
        """
        self._transport.change("DELETE", _at("models", model), if_done_before=404)

    def workers(self) -> list[Worker]:
        """The live workers, and what each runs."""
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

    def _send_dataset(
        self, file: IO[bytes], query: dict[str, Any], on_progress: Progress
    ) -> Dataset:
        refuse_above(MAX_UPLOAD_BYTES, file.seek(0, os.SEEK_END), "bytes")
        return cast(Dataset, self._send("/datasets", file, query, on_progress))

    def _send(
        self, path: str, file: IO[bytes], query: dict[str, Any], on_progress: Progress
    ) -> Any:
        total = file.seek(0, os.SEEK_END)

        class Chunks:
            """From the start for each try."""

            def __iter__(self) -> Iterator[bytes]:
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
                    on_progress(file.tell(), total)

        answer = self._transport.call(
            "POST",
            path,
            params=query,
            content=Chunks(),
            headers={"Content-Length": str(total), **new_key()},
            timeout=httpx.Timeout(60, read=None),  # the answer comes when all of it is read
        )
        return answer.json()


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
