"""The client against a real server, through a relay that loses or damages answers."""

import socket
import threading
from contextlib import contextmanager, suppress
from typing import get_type_hints

import pytest

from stepsmith import Client
from stepsmith.client import documents
from stepsmith.errors import ServiceError
from stepsmith_api.documents import ImagesDocument, JobDocument, TableDocument
from stepsmith_api.ranking import Setting, SweepDocument
from stepsmith_api.routes.models import ModelDocument
from stepsmith_api.routes.workers import WorkerDocument
from stepsmith_shared import transitions
from tests.support.images import class_files, names, zipped
from tests.support.specs import few_shot
from tests.support.store import begin_attempt, change, losses, submit

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@contextmanager
def relayed(http, meddle):
    """`meddle` gives what to pass on of a piece of an answer, or None to hang up."""

    def pump(source, target, change):
        with suppress(OSError):
            while (piece := source.recv(2**16)) and (piece := change(piece)):
                target.sendall(piece)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", http.base_url.port))
                for arguments in [(near, far, bytes), (far, near, meddle)]:
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        with Client(f"127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
        listener.shutdown(socket.SHUT_RDWR)


def test_a_call_whose_answer_is_lost_is_repeated_and_takes_effect_once(http, tmp_path):
    to_lose = []
    (tmp_path / "pets.zip").write_bytes(zipped(class_files(names(2), 6)))

    def losing(call, *arguments):
        to_lose.append(None)
        outcome = call(*arguments)
        assert not to_lose
        return outcome

    with relayed(http, lambda piece: to_lose.pop() if to_lose else piece) as client:
        client.workers()
        job = losing(client.submit, few_shot())
        sweep = losing(client.submit_sweep, few_shot(), {"seed": [1, 2]})
        dataset = losing(client.upload, tmp_path / "pets.zip")
        assert len(list(client.jobs())) == 3
        assert [each["id"] for each in client.datasets() if not each["built_in"]] == [dataset["id"]]
        losing(client.cancel, job)
        assert losing(client.resume, job)["status"] == "queued"
        with pytest.raises(ServiceError, match="HTTP 409"):
            client.resume(job)
        client.cancel_sweep(sweep)
        losing(client.delete_sweep, sweep)
        assert [each["id"] for each in client.jobs()] == [job["id"]]
        client.cancel(job)
        losing(client.delete, job)
        with pytest.raises(ServiceError, match="HTTP 404"):
            client.delete(job)


def test_a_stream_that_is_cut_again_and_again_gives_every_point_once(http, backend):
    job = submit(backend, spec=few_shot(name="a\u2028b"))
    attempt = begin_attempt(backend)
    attempt.append_points(losses(range(1, 30_001)))
    change(backend, transitions.succeed, attempt.job, "{}")
    passed, cuts = 0, 0

    def cut_now_and_then(piece):
        nonlocal passed, cuts
        passed += len(piece)
        if passed < 200_000:
            return piece
        passed, cuts = 0, cuts + 1

    with relayed(http, cut_now_and_then) as client:
        *points, last = client.events(job.id)
    assert [step for _, curves in points for step in curves["loss"]["steps"]] == list(
        range(1, 30_001)
    )
    assert (last.data["status"], cuts > 0) == ("succeeded", True)


def test_a_damaged_download_is_refused_and_replaces_nothing(http, backend, tmp_path):
    job = submit(backend)
    begin_attempt(backend).save(1, b"checkpoint", b"sound weights")
    (tmp_path / "phi").write_bytes(b"before")
    with (
        relayed(http, lambda piece: piece.replace(b"sound", b"wrong")) as client,
        pytest.raises(ServiceError, match="damaged on the way"),
    ):
        client.download(job.id, tmp_path / "phi")
    assert (tmp_path / "phi").read_bytes() == b"before"


def test_the_clients_types_have_the_servers_fields(database_url):
    pairs = {
        documents.Job: JobDocument,
        documents.Sweep: SweepDocument,
        documents.Setting: Setting,
        documents.Model: ModelDocument,
        documents.Worker: WorkerDocument,
    }
    for ours, theirs in pairs.items():
        assert get_type_hints(ours).keys() == theirs.model_fields.keys()
    of_any_dataset = ImagesDocument.model_fields | TableDocument.model_fields
    assert get_type_hints(documents.Dataset).keys() == of_any_dataset.keys()
