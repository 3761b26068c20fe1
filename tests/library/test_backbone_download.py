"""Getting a backbone's file, with the real client and a small stand-in for the Hub."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stepsmith.backbones.download import checked_content
from stepsmith.errors import BackboneUnavailableError
from stepsmith.spec.backbones import BACKBONES, Backbone

CONTENT = b"weights " * 1000
TINY = Backbone("publisher/tiny", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), 8, 3, 2)
PATH_ON_THE_HUB = f"/publisher/tiny/resolve/{TINY.revision}/model.safetensors"
GETTING_IT = f"""
from stepsmith.backbones.download import BACKBONES, BackboneUnavailableError, checked_content
from stepsmith.spec.backbones import Backbone
BACKBONES["tiny"] = {TINY!r}
try:
    print(checked_content("tiny").decode(), end="")
except BackboneUnavailableError as error:
    print(error)
"""
STOPPING_IT = f"""
from stepsmith.backbones.download import BACKBONES, fetch
from stepsmith.spec.backbones import Backbone
BACKBONES["tiny"] = {TINY!r}
try:
    fetch("tiny", lambda: 1 / 0)
except ZeroDivisionError:
    print("stopped")
fetch("tiny", lambda: print("progress"))
print("done")
fetch("tiny", lambda: print("again"))
"""


class Publisher(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers))
        self.send_response(200)
        self.send_header("X-Repo-Commit", TINY.revision)
        self.send_header("ETag", TINY.sha256)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.content = [], CONTENT
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def placed(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", TINY)
    monkeypatch.setenv("STEPSMITH_BACKBONE_DIR", str(tmp_path / "chosen"))
    (tmp_path / "chosen" / "tiny").mkdir(parents=True)
    return tmp_path / "chosen" / "tiny" / "model.safetensors"


def in_a_new_process(folder, port, script=GETTING_IT):
    """The client reads its settings on import. Returns what was printed, and what was logged."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_HOME": str(folder), "HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_TOKEN": "dummy"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return done.stdout, done.stderr


def test_processes_download_at_once_and_anonymously_and_later_ones_ask_nothing(hub, tmp_path):
    with ThreadPoolExecutor() as pool:
        results = pool.map(in_a_new_process, [tmp_path] * 2, [hub.server_port] * 2)
    assert [printed for printed, _ in results] == [CONTENT.decode()] * 2
    assert {path for path, _ in hub.requests} == {PATH_ON_THE_HUB}
    assert not any("Authorization" in headers for _, headers in hub.requests)
    hub.requests.clear()
    assert in_a_new_process(tmp_path, hub.server_port)[0] == CONTENT.decode()
    assert hub.requests == []


def test_a_job_hears_of_the_downloads_progress_and_can_stop_it(hub, tmp_path):
    printed, _ = in_a_new_process(tmp_path, hub.server_port, STOPPING_IT)
    assert printed.split() == ["stopped", "progress", "done"]


def test_a_wrong_download_is_refused_and_deleting_the_named_file_mends_it(hub, tmp_path):
    hub.content = b"other weights"
    message, _ = in_a_new_process(tmp_path, hub.server_port)
    Path(message.partition(" is cut short, damaged")[0]).unlink()
    hub.content = CONTENT
    assert in_a_new_process(tmp_path, hub.server_port)[0] == CONTENT.decode()


def test_without_a_network_it_says_at_once_which_file_goes_where(placed, tmp_path):
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        message, logged = in_a_new_process(tmp_path, never_listens.getsockname()[1])
    assert f"Get https://huggingface.co{PATH_ON_THE_HUB} and save it as {placed}" in message
    assert '"model": {"kind": "conv4"} needs no download' in message
    assert "Retrying" not in logged
    placed.write_bytes(CONTENT)
    assert checked_content("tiny") == CONTENT


@pytest.mark.parametrize("content", [CONTENT[:-1], CONTENT.upper(), b""], ids=["cut", "wrong", "0"])
def test_a_cut_or_wrong_file_in_the_operators_folder_is_named(placed, content):
    placed.write_bytes(content)
    with pytest.raises(BackboneUnavailableError) as raised:
        checked_content("tiny")
    assert f"{placed} is cut short, damaged or not the file of tiny" in str(raised.value)
    assert f"should have {TINY.sha256}" in str(raised.value)


def test_a_file_that_cannot_be_read_is_named(placed):
    placed.mkdir()
    with pytest.raises(BackboneUnavailableError, match=r"could not read .* \(Is a directory\)"):
        checked_content("tiny")
