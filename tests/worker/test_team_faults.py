"""One job on two real workers, on Postgres and Redis, with faults and other jobs in its way."""

from contextlib import ExitStack

import pytest
import redis

from tests.support import servers
from tests.support.endless import ENDLESS, cancel_and_compare_with_an_unbroken_run
from tests.support.service import command, descendant, environment, importing_from, service
from tests.support.specs import merged
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

HELPER = "stepsmith_worker.team.child"
SPEC = merged(ENDLESS, {"outer": {"meta_batch": 3}})
# The items wait as if they were large, so that the test need not compute much.
SLOW_ITEMS = """
import sys, time
if {"stepsmith_worker.child", "stepsmith_worker.team.child"} & {*sys.orig_argv}:
    from stepsmith.core.executor import Threads
    do = Threads.do
    Threads.do = lambda *arguments: time.sleep(0.1) or do(*arguments)
"""


def test_phi_is_the_same_as_helpers_join_die_freeze_and_leave_and_the_job_gives_way(
    postgres, tmp_path
):
    with ExitStack() as stack:
        broker = stack.enter_context(servers.Redis())
        env = environment(
            tmp_path / "home",
            database_url=postgres.new_database(),
            broker_url=broker.url,
            storage_url=tmp_path / "files",
        )
        (tmp_path / "sitecustomize.py").write_text(SLOW_ITEMS)
        api = stack.enter_context(service(env, "api"))
        slots = command("worker", "--cpu-slots", "2", env=importing_from(tmp_path, env))
        machine, job_id = stack.enter_context(slots), api.submit(SPEC | {"workers": 2})

        def advance(joined):
            wait_until(lambda: api.log(job_id).count("has joined") >= joined)
            step = api.get(job_id).json()["step"]
            return api.wait_for(job_id, lambda job: job["step"] >= step + 12)

        job = advance(joined=1)
        workers = api.http.get("/workers").json()["items"]
        assert {x["id"]: (x["job_id"], x["helps_job_id"]) for x in workers} == {
            job["worker_id"]: (job_id, None),
            job["helper_ids"][0]: (None, job_id),
        }
        assert f'stepsmith_helpers{{job_id="{job_id}"}} 1.0' in api.http.get("/metrics").text

        with servers.frozen(descendant(machine, HELPER)):
            advance(joined=1)
        with broker.stopped():
            advance(joined=1)
        joined = api.log(job_id).count("has joined")
        descendant(machine, HELPER).kill()
        assert advance(joined + 1)["attempt"] == 1

        waiting = api.submit(ENDLESS | {"priority": 1})
        assert api.wait_for(waiting, lambda x: x["worker_id"])["worker_id"] == job["helper_ids"][0]
        assert api.wait_for(job_id, lambda x: not x["helper_ids"])["attempt"] == 1
        urgent = api.submit(ENDLESS | {"priority": 1})
        assert api.wait_for(urgent, lambda x: x["worker_id"])["worker_id"] == job["worker_id"]
        assert api.get(job_id).json()["status"] == "queued"
        for each in (urgent, waiting):
            api.http.post(f"/jobs/{each}/cancel").raise_for_status()
        api.get_further(job_id, attempt=2, steps=3)

        cancel_and_compare_with_an_unbroken_run(api, env, job_id, SPEC)
        assert "Giving way" in api.log(job_id)
        assert "Helpers did 0" not in api.log(job_id).partition("Attempt 2")[0]
        assert "Helpers did" in api.log(job_id)
        wait_until(lambda: not redis.Redis.from_url(broker.url).keys("*mail*"))
