"""docker-compose.yml without a Docker engine: its own commands and settings, as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

import stepsmith
from stepsmith_shared.settings import Settings
from tests.support import servers
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run
from tests.support.images import class_files, names, zipped
from tests.support.service import command, environment, service
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "first", "REDIS_PASSWORD": "second", "STEPSMITH_TOKEN": "third"}
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
OPERATIONS = (ROOT / "docs" / "operations.md").read_text("utf-8")
APPLICATION = {"migrate", "api", "worker", "gpu-worker"}


def documented(heading):
    return re.findall(r"```sh\n(.*?)```", OPERATIONS.partition(f"# {heading}\n")[2], re.DOTALL)


def compose_config(folder, settings):
    """For a copy of the file, with these settings added to the .env beside it."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    with (folder / ".env").open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in settings.items())
    command = [servers.program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"PATH": PATH}, capture_output=True, text=True)


def services_with(folder, settings):
    done = compose_config(folder, settings | {"COMPOSE_PROFILES": "gpu"})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def run_with_docker_as(docker, script, folder, **env):
    """`docker` is the body of a shell function that stands in for the command."""
    path = os.pathsep.join([str(Path(servers.program("pg_dump")).parent), PATH])
    command = ["sh", "-e", "-c", f"docker() {{\n{docker}\n}}\n{script}"]
    subprocess.run(command, cwd=folder, env={"PATH": path} | env, check=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing, tmp_path):
    done = compose_config(tmp_path, {name: SECRETS[name] for name in SECRETS.keys() - {missing}})
    assert (done.returncode != 0, f"set {missing}" in done.stderr) == (True, True)


def test_every_setting_in_the_env_file_reaches_the_service_and_the_token_only_the_api(tmp_path):
    names = [f"STEPSMITH_{name.upper()}" for name in Settings.model_fields.keys() - {"token"}]
    names += ["STEPSMITH_OMNIGLOT_URL", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL_S3"]
    settings = {name: f"given-{name}" for name in names}
    of_the_host = {f"STEPSMITH_{x}": "/of/the/host" for x in ("HOME", "DATA_DIR", "BACKBONE_DIR")}
    services = services_with(tmp_path, SECRETS | settings | of_the_host)

    def holders(text):
        return {name for name, each in services.items() if text in json.dumps(each)}

    for name in APPLICATION:
        assert settings.items() <= services[name]["environment"].items()
    assert (holders("given-"), holders("/of/the/host")) == (APPLICATION, set())
    assert [holders(f'"{value}"') for value in SECRETS.values()] == [
        {"postgres"},
        {"redis"},
        {"api"},
    ]


def test_backbones_are_kept_in_a_volume_that_the_images_user_owns(tmp_path):
    services = services_with(tmp_path, SECRETS)
    owned = re.search(r"install -d -o stepsmith .*", (ROOT / "Dockerfile").read_text())[0].split()
    for worker in (services["worker"], services["gpu-worker"]):
        [volume] = (each["target"] for each in worker["volumes"] if each["source"] == "backbones")
        assert volume in owned
        for name in ("STEPSMITH_BACKBONE_DIR", "HF_HOME"):
            assert Path(worker["environment"][name]).is_relative_to(volume)


def test_the_documented_start_keeps_its_workers_and_secrets_when_it_is_repeated(tmp_path):
    start, starts = documented("With Docker Compose")[0], []
    for _ in range(2):
        run_with_docker_as(":", start, tmp_path)
        starts.append(services_with(tmp_path, {}))
    assert starts[0] == starts[1]
    assert starts[1]["worker"]["deploy"]["replicas"] == 2
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0


def test_the_documented_backup_with_compose_restores_its_database_and_volume(postgres, tmp_path):
    """What `exec` and `run` would do in a container is done here, on a folder and a database."""
    services = services_with(tmp_path, SECRETS)
    volume = services["api"]["environment"]["STEPSMITH_STORAGE_URL"]
    assert {"source": "files", "target": volume}.items() <= services["migrate"]["volumes"][
        0
    ].items()
    user = services["postgres"]["environment"]["POSTGRES_USER"]
    assert user == services["postgres"]["environment"]["POSTGRES_DB"]
    docker = """
    case "$*" in
      "compose exec -T postgres "*) shift 4; "$@" --username "$ROLE" --dbname "$URL" ;;
      "compose run --rm --no-deps -T migrate "*) shift 6; "$@" ;;
    esac"""
    old, new = postgres.new_database(), postgres.new_database()
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    (tmp_path / "old" / "weights").write_bytes(content := bytes(range(256)))
    with psycopg.connect(old) as connection:
        connection.execute("create table jobs as select 'kept' as name")
    backup, restore = documented("Backing up with Compose")[:2]
    for script, folder, url in [(backup, "old", old), (restore, "new", new)]:
        assert f"--username {user} " in script
        local = script.replace(volume, folder)
        run_with_docker_as(docker, local, tmp_path, URL=url, ROLE=urlsplit(url).username)
    assert (tmp_path / "new" / "weights").read_bytes() == content
    with psycopg.connect(new) as connection:
        assert connection.execute("select name from jobs").fetchall() == [("kept",)]
    assert [path.stat().st_mode & 0o077 for path in tmp_path.glob("stepsmith*")] == [0, 0]


def test_only_the_api_is_published_and_no_image_runs_as_root(tmp_path):
    services = services_with(tmp_path, SECRETS)
    assert [name for name, each in services.items() if "ports" in each] == ["api"]
    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate"}
    dockerfile = (ROOT / "Dockerfile").read_text()
    targets = {each["build"]["target"] for each in services.values() if "build" in each}
    assert targets == set(re.findall(r"^FROM runtime AS (\S+)", dockerfile, re.MULTILINE))
    assert re.findall(r"^USER (\S+)", dockerfile, re.MULTILINE) == ["10001"]


def test_the_files_commands_and_settings_run_a_job(tmp_path):
    services = services_with(tmp_path, SECRETS)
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
    backup, restore = documented("Backing up without containers")[:2]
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
