"""Redis, Postgres, S3 and the API go away. The worker shares no disk with the API."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

import stepsmith
from tests.support import servers
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run
from tests.support.images import class_files, names, zipped
from tests.support.service import command, descendant, environment, service
from tests.support.specs import few_shot
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SECRETS = ("pg-secret", "redis-secret", "s3-secret")


def test_a_job_runs_once_whether_redis_is_down_frozen_restarted_or_emptied(postgres, s3, tmp_path):
    redis, urls = (
        servers.Redis(),
        {"database_url": postgres.new_database(), "storage_url": s3.new_bucket()},
    )
    api_env, worker_env = (
        environment(tmp_path / name, broker_url=redis.url, **urls) for name in ("api", "worker")
    )
    with service(api_env, "api") as api, command("worker", env=worker_env):
        upload = api.http.post("/datasets", content=zipped(class_files(names(4), 30))).json()
        first = api.submit(few_shot(task={"dataset": upload["id"], "queries": 2}))
        assert api.http.get("/health").json()["checks"]["broker"] == "down"
        with redis:
            assert api.wait_for_end(first)["status"] == "succeeded"
            with servers.frozen(redis.process):
                second = api.submit(
                    few_shot(task={"dataset": upload["id"], "queries": 2}, init_from=first)
                )
            with redis.stopped():
                pass
            assert api.wait_for_end(second)["status"] == "succeeded"
            with servers.frozen(*slots_of(api)):
                third = api.submit(ENDLESS)
                redis.execute("FLUSHALL")
            api.get_further(third, attempt=1, steps=1)
            # Acknowledged already, so no visibility timeout can deliver it again.
            assert redis.execute("EXISTS", "unacked") == 0
            assert [job["attempt"] for job in api.http.get("/jobs").json()["items"]] == [1, 1, 1]
    assert not list(tmp_path.rglob("*.safetensors"))


def slots_of(api):
    return [psutil.Process(each["pid"]) for each in api.http.get("/workers").json()["items"]]


def follow(url, job_id):
    steps = []
    with stepsmith.Client(url) as client:
        for name, data in client.events(job_id):
            assert name != "rewind"
            steps += data["loss"]["steps"] if name == "points" else []
    return steps


def test_a_job_and_its_stream_carry_on_through_restarts_of_postgres_and_the_api(tmp_path):
    with ExitStack() as stack:
        postgres, redis, s3 = map(
            stack.enter_context, (servers.Postgres(), servers.Redis(), servers.S3())
        )
        log = stack.enter_context((tmp_path / "log").open("a"))
        urls = {
            "database_url": postgres.new_database(),
            "broker_url": redis.url,
            "storage_url": s3.new_bucket(),
        }
        env, port = environment(tmp_path, lease_seconds=8, **urls), servers.free_port()
        worker = stack.enter_context(command("worker", env=env, stderr=log))
        pool = ThreadPoolExecutor(1)
        with service(env, "api", port=port, stderr=log) as api:
            job_id = api.submit(ENDLESS)
            stream = pool.submit(follow, str(api.http.base_url), job_id)
            api.get_further(job_id, attempt=1, steps=20)
            child = descendant(worker, "stepsmith_worker.child")
            with postgres.stopped():
                assert api.http.get(f"/jobs/{job_id}").status_code == 503
                servers.let_crawl(child, seconds=9)  # past the lease
            wait_until(lambda: api.http.get("/health").is_success)
            api.get_further(job_id, attempt=1, steps=20)
        with service(env, "api", port=port, stderr=log) as api:  # the first was killed
            with servers.frozen(s3.process):
                time.sleep(2)
            api.get_further(job_id, attempt=1, steps=20)
            job = cancel_and_compare_with_an_unbroken_run(api, env, job_id)
            assert job["attempt"] == 1
            assert stream.result(120) == list(range(1, job["step"] + 1))
            s3.stop()
            answer = api.http.get(f"/jobs/{job_id}/weights")
            assert (answer.status_code, "storage could not read" in answer.text) == (503, True)
            text = (tmp_path / "log").read_text() + api.log(job_id) + answer.text
    assert f"Job {job_id}: attempt 1 started" in text
    assert not [secret for secret in SECRETS if secret in text]
