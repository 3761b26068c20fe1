"""Real Postgres and Redis, on free loopback ports."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import redis

from tests.support.waiting import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, is_ready, stop_signal=15, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as server:
        try:
            wait_until(is_ready)
            yield
        finally:
            server.send_signal(stop_signal)


@contextmanager
def postgres():
    """Yields a function that creates an empty database and returns its URL."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    if not (
        server := shutil.which("postgres", path=os.pathsep.join([*debian, os.environ["PATH"]]))
    ):
        pytest.skip("needs the PostgreSQL server")
    port, numbers = free_port(), itertools.count()
    url = f"postgresql://tester@127.0.0.1:{port}"

    def is_ready():
        with suppress(psycopg.OperationalError), psycopg.connect(f"{url}/postgres"):
            return True

    def create_database():
        name = f"test_{next(numbers)}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{url}/{name}"

    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        initdb = [
            Path(server).with_name("initdb"),
            "-U",
            "tester",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
            "data",
        ]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        command = [server, "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with _running(command, is_ready, stop_signal=2, **options):
            yield create_database


@contextmanager
def redis_server(port):
    if not (server := shutil.which("redis-server")):
        pytest.skip("needs redis-server")

    def is_ready():
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", port) as client:
            return client.ping()

    with _running([server, "--bind", "127.0.0.1", "--port", str(port), "--save", ""], is_ready):
        yield
