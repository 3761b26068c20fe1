"""Real Postgres, Redis and S3 servers, on free loopback ports. Benchmarks use them too."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import redis

from tests.support.waiting import wait_until


def free_port():
    """Below the range that the system hands out, so that it stays free while a server restarts."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def program(name):
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    if not (found := shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]]))):
        pytest.skip(f"needs {name}")
    return found


class Server:
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.port, self.options, self.process = free_port(), {}, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen(self.command, **quiet, **self.options)
        wait_until(self.is_ready)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


@contextmanager
def frozen(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def let_crawl(process, seconds):
    """Wait, while the process runs for a tenth of each second and leaves the cores to others."""
    for _ in range(seconds):
        with frozen(process):
            time.sleep(0.9)
        time.sleep(0.1)


@contextmanager
def recording(host, port):
    """A stranger's server, which asks for a token. Yields its URL, and each call's headers."""
    calls, is_ipv6 = [], ":" in host

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.headers)
            self.send_error(401)

    class Listener(HTTPServer):
        address_family = socket.AF_INET6 if is_ipv6 else socket.AF_INET

    with Listener((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{f'[{host}]' if is_ipv6 else host}:{server.server_port}", calls
        finally:
            server.shutdown()


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # no orderly shutdown: it recovers from its log

    def __init__(self, user="tester", password="pg-secret"):
        super().__init__()
        self.url, self._numbers = (
            f"postgresql://{user}:{password}@127.0.0.1:{self.port}",
            itertools.count(),
        )
        self.command = [program("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", "-k", ""]
        self.command += ["-p", str(self.port), "-N", "200"]
        self._folder = tempfile.TemporaryDirectory()
        self.options = {"cwd": self._folder.name}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            self.options["user"] = "nobody"
            shutil.chown(self._folder.name, "nobody")
        (secret := Path(self._folder.name, "password")).write_text(password)
        secret.chmod(0o644)
        initdb = [program("initdb"), "-U", user, "-A", "scram-sha-256", "--pwfile", "password"]
        subprocess.run(
            [*initdb, "-E", "UTF8", "-N", "data"], check=True, capture_output=True, **self.options
        )

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
            return True

    def new_database(self, name=None):
        name = name or f"test_{next(self._numbers)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


class Redis(Server):
    def __init__(self, password="redis-secret"):
        super().__init__()
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self.command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", "", "--requirepass", password]

    def execute(self, *command):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*command)

    def is_ready(self):
        with suppress(redis.ConnectionError):
            return self.execute("PING")


class S3(Server):
    """moto, which keeps its buckets in memory."""

    def __init__(self):
        super().__init__()
        self.endpoint, self._numbers = f"http://127.0.0.1:{self.port}", itertools.count()
        self.command = [
            sys.executable,
            "-m",
            "moto.server",
            "-H",
            "127.0.0.1",
            "-p",
            str(self.port),
        ]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(self.endpoint, trust_env=False).is_success

    def url_of(self, bucket):
        return f"s3://dummy:s3-secret@{bucket}/lab?endpoint={self.endpoint}&region=us-east-1"

    def new_bucket(self):
        name = f"bucket-{next(self._numbers)}"
        httpx.put(f"{self.endpoint}/{name}", trust_env=False, timeout=60).raise_for_status()
        return self.url_of(name)
