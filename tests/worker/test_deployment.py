"""docker-compose.yml without a Docker engine: its own commands and settings, as local processes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import stepsmith
from tests.support import servers
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run
from tests.support.images import class_files, names, zipped
from tests.support.service import command, environment, service
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "first", "REDIS_PASSWORD": "second", "STEPSMITH_TOKEN": "third"}
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def compose_config(secrets):
    arguments = ["--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    command = [servers.program("docker-compose"), *arguments]
    return subprocess.run(
        command, cwd=ROOT, env={"PATH": PATH} | secrets, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config({name: SECRETS[name] for name in SECRETS.keys() - {missing}})
    assert (done.returncode != 0, f"set {missing}" in done.stderr) == (True, True)


def test_only_the_api_is_published_and_no_image_runs_as_root():
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    assert [name for name, each in services.items() if "ports" in each] == ["api"]
    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate"}
    dockerfile = (ROOT / "Dockerfile").read_text()
    targets = {each["build"]["target"] for each in services.values() if "build" in each}
    assert targets == set(re.findall(r"^FROM runtime AS (\S+)", dockerfile, re.MULTILINE))
    assert re.findall(r"^USER (\S+)", dockerfile, re.MULTILINE) == ["10001"]


def test_the_files_commands_and_settings_run_a_job(tmp_path):
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    given = services["postgres"]["environment"]
    postgres = servers.Postgres(given["POSTGRES_USER"], given["POSTGRES_PASSWORD"])
    redis, port = servers.Redis(SECRETS["REDIS_PASSWORD"]), servers.free_port()
    here = {"@postgres:": "@127.0.0.1:", "@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.1"}
    here |= {"5432": postgres.port, "6379": redis.port, "8000": port, "/data/": f"{tmp_path}/"}

    def local(text):
        return re.sub("|".join(map(re.escape, here)), lambda found: str(here[found[0]]), text)

    def env_of(name):
        env = {key: local(value) for key, value in services[name]["environment"].items()}
        if services[name].get("build", {}).get("target") == "api":  # as in its image
            env["PYTHONPATH"] = str(tmp_path / "without")
        path = os.pathsep.join([PATH, str(Path(servers.program("pg_isready")).parent)])
        return env | {"PATH": path, "HOME": str(tmp_path / name)}

    def run(name, words):
        return subprocess.run(
            list(map(local, words)), env=env_of(name), capture_output=True
        ).returncode

    def is_healthy(name):
        return run(name, services[name]["healthcheck"]["test"][1:]) == 0

    (tmp_path / "without").mkdir()
    (tmp_path / "without" / "tensorflow.py").write_text("raise ImportError")
    redis.command = [*map(local, services["redis"]["command"]), "--bind", "127.0.0.1"]
    with ExitStack() as stack:
        stack.enter_context(postgres).new_database(given["POSTGRES_DB"])
        stack.enter_context(redis)
        assert (is_healthy("postgres"), is_healthy("redis")) == (True, True)
        assert run("migrate", services["migrate"]["command"]) == 0
        for name in ("api", "worker"):
            assert not is_healthy(name)
            stack.enter_context(
                command(*map(local, services[name]["command"][1:]), env=env_of(name))
            )
            wait_until(lambda name=name: is_healthy(name))
        client = stack.enter_context(
            stepsmith.Client(f"127.0.0.1:{port}", SECRETS["STEPSMITH_TOKEN"])
        )
        (tmp_path / "pets.zip").write_bytes(zipped(class_files(names(4), 30)))
        spec = few_shot(task={"dataset": client.upload(tmp_path / "pets.zip")["id"], "queries": 2})
        assert client.wait(client.submit(spec))["status"] == "succeeded"


def test_the_documented_backup_restores_a_job_that_then_goes_on_unbroken(postgres, tmp_path):
    text = (
        (ROOT / "docs" / "operations.md").read_text("utf-8").partition("## Backup and restore")[2]
    )
    backup, restore = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[:2]
    old, new = (
        environment(
            tmp_path / name,
            database_url=postgres.new_database(),
            storage_url=tmp_path / name / "files",
        )
        for name in ("old", "new")
    )
    with service(old) as running:
        job_id = running.submit(ENDLESS)
        running.get_further(job_id, attempt=1, steps=30)
        running.process.terminate()
        running.process.wait(60)
    tools = {"PATH": os.pathsep.join([str(Path(servers.program("pg_dump")).parent), PATH])}
    for script, env in [(backup, old), (restore, new)]:
        subprocess.run(["sh", "-e", "-c", script], cwd=tmp_path, env=env | tools, check=True)
    with service(new) as running:
        running.get_further(job_id, attempt=2, steps=10)
        cancel_and_compare_with_an_unbroken_run(running, new, job_id)
