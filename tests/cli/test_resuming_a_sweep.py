import pytest

from stepsmith import Client
from stepsmith_cli import remote_commands
from tests.support.specs import few_shot


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_resume_queues_the_cancelled_jobs_of_a_sweep(http, monkeypatch):
    monkeypatch.setenv("STEPSMITH_URL", str(http.base_url))
    with Client() as client:
        sweep = client.submit_sweep(few_shot(), {"seed": [0, 1]})
        client.cancel_sweep(sweep)
        remote_commands.resume(sweep["id"])
        assert [job["status"] for job in client.jobs()] == ["queued", "queued"]
