"""Reading an upload stops with its client, and with its server."""

import functools
import io
import signal
import socket
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from PIL import Image

from stepsmith_api import bodies
from tests.support.images import class_files, names, zipped
from tests.support.service import environment, family_of, is_gone, kill, service, started_as
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

READER = "stepsmith_api.ingestion"


@functools.cache
def slow_to_read():
    """Minutes of decoding, in a small zip."""
    Image.new("1", (8000, 8000)).save(png := io.BytesIO(), "PNG")
    return zipped({f"{n % 2}/{n}.png": png.getvalue() + bytes(n) for n in range(1250)})


@contextmanager
def sent(port, body, length=None, path="/datasets"):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer sesame\r\n"
    with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
        yield connection


def readers_of(server, count):
    return wait_until(lambda: len(found := started_as(server, READER)) == count and found)


def test_clients_that_hang_up_free_their_turns(http):
    with ExitStack() as clients:
        for _ in range(3):  # the third waits for a turn
            clients.enter_context(sent(http.base_url.port, slow_to_read()))
        readers_of(psutil.Process(), 2)
    wait_until(lambda: not started_as(psutil.Process(), READER), seconds=30)
    assert http.post("/datasets", content=zipped(class_files(names(2)))).status_code == 201


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_reader_has_no_token_and_ends_with_its_server(database_url, tmp_path, stop):
    with (
        service(environment(tmp_path, token="sesame"), "api") as api,
        sent(api.http.base_url.port, slow_to_read()) as client,
    ):
        (reader,) = readers_of(api.process, 1)
        try:
            assert "STEPSMITH_TOKEN" not in reader.environ()
            api.process.send_signal(stop)
            wait_until(lambda: is_gone(reader), seconds=30)
        finally:
            kill(*family_of(reader))
        if stop == signal.SIGTERM:  # which a client takes as a sign to try again
            assert client.recv(100).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize("path", ["/datasets", "/jobs"])
def test_a_body_that_stalls_times_out(http, monkeypatch, path):
    monkeypatch.setattr(bodies, "STALL_SECONDS", 0.1)
    with sent(http.base_url.port, b"PK", length=1000, path=path) as client:
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 408")
