"""The home of 0.1.0 opens whole, on SQLite and moved into Postgres, and its jobs go on."""

import json
import tarfile

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import stepsmith
from stepsmith_shared.backend import Backend
from stepsmith_shared.database import Database
from stepsmith_shared.resources import ServiceResources
from stepsmith_shared.settings import Settings
from tests.released import recipes
from tests.released.recipes import RELEASE
from tests.support.service import environment, service

ANSWERS = json.loads((RELEASE / "expected.json").read_bytes())
NEXT_LOSSES = np.load(RELEASE / "expected-more.npz")
STOPPED = ["a514f29a53a690bd", "cd4e8cceef69e126"]
ENDED = "aa4ad8b15c2e1b73"


def copy_into_postgres(sqlite_file, url):
    """As a database that 0.1.0 ran on: at its schema, and with its rows."""
    config = Config()
    config.set_main_option("script_location", str(RELEASE.parents[2] / "migrations"))
    source, target, schema = Database(f"sqlite:///{sqlite_file}"), Database(url), sa.MetaData()
    with source.read() as old, target.write() as new:
        config.attributes["connection"] = new
        command.upgrade(config, "0003")
        schema.reflect(new, only=lambda name, _: name != "alembic_version")
        for table in schema.sorted_tables:
            for row in old.execute(sa.Table(table.name, sa.MetaData(), autoload_with=old).select()):
                # A number comes from the sequence, and None in a JSON column would not be NULL.
                values = {k: v for k, v in row._asdict().items() if k != "number" and v is not None}
                new.execute(table.insert().values(values))
    source.engine.dispose()
    target.engine.dispose()
    sqlite_file.unlink()


@pytest.fixture
def released(database_url, tmp_path):
    with tarfile.open(RELEASE / "home.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    settings = {}
    if database_url.startswith("postgres"):
        copy_into_postgres(tmp_path / "jobs.db", database_url)
        settings = {"database_url": database_url}
    env = environment(tmp_path, **settings)
    del env["XLA_FLAGS"]  # XLA then compiles as it does for users.
    with service(env, "serve", "--cpu-slots", "2") as running:
        yield running


def test_an_upload_has_its_side_and_gives_pictures_at_a_backbones_size(tmp_path):
    with tarfile.open(RELEASE / "home.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    urls = {"database_url": f"sqlite:///{tmp_path}/jobs.db", "storage_url": f"{tmp_path}/files"}
    backend = Backend(Settings(**urls)).prepare()
    resources, name = ServiceResources(backend.database, backend.storage), "df7606ae63e5abc6"
    facts = resources.splits(name)["standard"]
    assert (facts.side, facts.cut_to_thumbnails) == (facts.preprocessing.side, False)
    first = resources.dataset(name, "standard", facts.preprocessing).parts["test"][0]
    large = facts.preprocessing.model_copy(update={"height": 224, "width": 224})
    pictures = resources.pictures(name, "standard", first.keys, large)
    np.testing.assert_array_equal(pictures, [large.pixels(image) for image in first.images])
    backend.database.engine.dispose()


@pytest.mark.slow
def test_the_home_opens_whole_and_its_stopped_jobs_resume_to_the_end(released, tmp_path):
    http = released.http
    for path, expected in ANSWERS.items():
        answer = http.get(path).raise_for_status().json()
        answer = answer["learned"] if path.endswith("/result") else answer
        assert {name: answer[name] for name in expected} == expected, path
    for job_id in STOPPED:
        http.post(f"/jobs/{job_id}/resume").raise_for_status()

    assert len(http.get("/jobs").json()["items"]) == 5
    (setting,) = http.get("/sweeps/f3407f63dabe2b10").json()["ranking"]
    assert (setting["rank"], setting["succeeded"]) == (1, 2)
    assert len(http.get("/datasets/df7606ae63e5abc6/samples").json()["items"]) == 30
    (tmp_path / "phi").write_bytes(released.get(ENDED, "/weights").content)
    assert recipes.probabilities(stepsmith.load(tmp_path / "phi")).shape == (10, 5)

    for job_id in STOPPED:
        job = released.wait_for_end(job_id)
        assert job["status"] == "succeeded", released.log(job_id)
        before = ANSWERS[f"/jobs/{job_id}/metrics"]["series"]["loss"]["values"]
        losses = released.get(job_id, "/metrics").json()["series"]["loss"]["values"]
        assert len(losses) == job["spec"]["outer"]["steps"]
        assert losses[: len(before)] == before
        # Other tasks, or another state of the outer optimizer, would give other losses.
        after = losses[len(before) :][:10]
        np.testing.assert_allclose(after, NEXT_LOSSES[f"resumed-{job_id}"], rtol=2e-3)
