"""A client for the HTTP API."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import httpx

from stepsmith import paths
from stepsmith.errors import ServiceError
from stepsmith.ingest.limits import MAX_UPLOAD_BYTES, refuse_above
from stepsmith.ingest.packing import pack_folder
from stepsmith.result import Result
from stepsmith.series import Curves
from stepsmith.spec import SpecSource, read_spec

Job = dict[str, Any]

_POLL_SECONDS = 0.3
_CHUNK_BYTES = 2**20


class Client:
    """`url` and `token` default to `STEPSMITH_URL` and `STEPSMITH_TOKEN`."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        url = url or os.environ.get("STEPSMITH_URL") or "http://127.0.0.1:8000"
        token = token or os.environ.get("STEPSMITH_TOKEN")
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            # A proxy from the environment cannot reach this machine's loopback.
            mounts={"all://127.0.0.1": None, "all://localhost": None},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def submit(self, spec: SpecSource) -> Job:
        job: Job = self._call("POST", "/jobs", content=json.dumps(read_spec(spec))).json()
        return job

    def upload(
        self,
        path: str | PathLike[str],
        name: str | None = None,
        *,
        seed: int = 0,
        on_progress: Callable[[int, int], None] = lambda sent, total: None,
    ) -> dict[str, Any]:
        """A folder, zip, tar or npz. Returns the dataset, whose `id` a spec can name."""
        source, left_out = Path(path).expanduser(), []
        with (
            tempfile.TemporaryFile(dir=paths.home())
            if source.is_dir()
            else source.open("rb") as file
        ):
            if source.is_dir():
                left_out = pack_folder(source, file)
            total = file.seek(0, os.SEEK_END)
            refuse_above(MAX_UPLOAD_BYTES, total, "bytes")
            file.seek(0)

            def chunks() -> Iterator[bytes]:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
                    on_progress(file.tell(), total)

            dataset: dict[str, Any] = self._call(
                "POST",
                "/datasets",
                params={
                    "name": source.resolve().name[:200] if name is None else name,
                    "seed": seed,
                },
                content=chunks(),
                headers={"Content-Length": str(total)},
                timeout=httpx.Timeout(60, read=None),  # the answer comes when every image is read
            ).json()
        dataset["skipped"] += [each.model_dump() for each in left_out]
        return dataset

    def job(self, job_id: str) -> Job:
        job: Job = self._call("GET", f"/jobs/{job_id}").json()
        return job

    def wait(self, job_id: str, on_update: Callable[[Job], None] | None = None) -> Job:
        """Return the job once it has ended, whichever way."""
        while True:
            job = self.job(job_id)
            if on_update:
                on_update(job)
            if job["finished_at"]:
                return job
            time.sleep(_POLL_SECONDS)

    def metrics(self, job_id: str, names: Sequence[str] = (), after: int = 0) -> Curves:
        answer = self._call(
            "GET", f"/jobs/{job_id}/metrics", params={"names": list(names), "after": after}
        )
        return {
            name: {"steps": series["steps"], "values": [float(value) for value in series["values"]]}
            for name, series in answer.json()["series"].items()
        }

    def result(self, job_id: str) -> Result:
        return Result.model_validate_json(self._call("GET", f"/jobs/{job_id}/result").content)

    def download(self, job_id: str, path: str | PathLike[str]) -> Path:
        """Save the job's φ, verified against the server's checksum."""
        answer = self._call("GET", f"/jobs/{job_id}/weights")
        if hashlib.sha256(answer.content).hexdigest() not in answer.headers.get("ETag", ""):
            raise ServiceError(f"the weights of job {job_id} were damaged on the way")
        paths.write_whole(Path(path), answer.content)
        return Path(path)

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            answer = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise ServiceError(
                f"cannot reach {self._http.base_url.netloc.decode()}: {error}"
            ) from error
        if answer.is_success:
            return answer
        is_problem = answer.headers.get("Content-Type") == "application/problem+json"
        cause = answer.json()["detail"] if is_problem else answer.reason_phrase
        raise ServiceError(f"{cause} (HTTP {answer.status_code})")
