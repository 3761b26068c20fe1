"""A client for the HTTP API."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import httpx

from stepsmith import paths
from stepsmith.errors import ServiceError
from stepsmith.result import Result
from stepsmith.series import Curves
from stepsmith.spec import SpecSource, parse_spec

Job = dict[str, Any]

_POLL_SECONDS = 0.3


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
        job: Job = self._call("POST", "/jobs", json=parse_spec(spec).model_dump(mode="json")).json()
        return job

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
