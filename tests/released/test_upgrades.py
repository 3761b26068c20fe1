"""A change to the spec cannot lock out a stored file or job, or change its meaning unsaid."""

import json
import sqlite3
import tarfile

import numpy as np
import pytest

import stepsmith
from stepsmith.errors import SpecError, WeightsError
from stepsmith.formats import tensor_file, upgrades
from stepsmith.jobs.schema import stored_spec
from stepsmith_shared.errors import SetupError
from stepsmith_shared.schema import migrate
from tests.released import recipes
from tests.released.recipes import RELEASE
from tests.support import store


def test_every_stored_spec_has_every_field_of_todays_once_it_is_upgraded(tmp_path):
    """If this fails after a change to the spec's models, add a step to `SPEC_UPGRADES`."""
    with tarfile.open(RELEASE / "home.tar.gz") as archive:
        archive.extract("jobs.db", tmp_path, filter="data")
    rows = sqlite3.connect(tmp_path / "jobs.db").execute("SELECT spec FROM jobs")
    specs = [upgrades.upgraded_spec(json.loads(text), 1) for (text,) in rows]
    specs += [stepsmith.load(path).metadata.spec for path in RELEASE.glob("*.safetensors")]
    assert len(specs) == 12
    assert [stored_spec(spec).model_dump(mode="json") for spec in specs] == specs


def rewritten(tmp_path, change):
    """A file in today's format, with a change to its JSON."""
    weights = stepsmith.load(RELEASE / "few-shot-meta-sgd.safetensors")._weights
    content = type(weights)(weights.phi, weights.header, weights.metadata).to_bytes()
    phi, document = tensor_file.decode("weights", content)
    change(document)
    (tmp_path / "phi").write_bytes(tensor_file.encode("weights", phi, document))
    return tmp_path / "phi"


def test_phi_is_used_even_if_its_jobs_spec_no_longer_fits(tmp_path):
    learned = stepsmith.load(rewritten(tmp_path, lambda x: x["spec"]["outer"].update(gone=1)))
    expected = np.load(RELEASE / "expected.npz")["few-shot-meta-sgd"]
    np.testing.assert_allclose(recipes.probabilities(learned), expected, atol=2e-4)
    with pytest.raises(SpecError, match=r"outer\.gone"):
        learned.evaluate()


def rename_steps(spec):
    method = {"inner_steps" if key == "steps" else key: x for key, x in spec["method"].items()}
    return spec | {"method": method}


def test_a_file_takes_the_upgrades_that_came_after_it(tmp_path, monkeypatch):
    def as_an_older_release_had_it(document):
        for part in (document["header"], document["spec"]):
            part["method"]["steps"] = part["method"].pop("inner_steps") + 1

    path = rewritten(tmp_path, as_an_older_release_had_it)
    with pytest.raises(WeightsError, match="cannot read"):
        stepsmith.load(path)
    monkeypatch.setattr(upgrades, "SPEC_UPGRADES", [*upgrades.SPEC_UPGRADES, rename_steps])
    learned = stepsmith.load(path)
    assert learned._weights.header.method.inner_steps == learned.spec.method.inner_steps == 6


def test_a_file_with_a_newer_spec_is_refused_by_name(tmp_path):
    with pytest.raises(WeightsError, match="newer release"):
        stepsmith.load(rewritten(tmp_path, lambda document: document.update(spec_version=99)))


def test_migrating_upgrades_each_stored_spec_once(backend, monkeypatch):
    job = store.submit(backend)
    with monkeypatch.context() as newer_release:
        steps = [*upgrades.SPEC_UPGRADES, lambda spec: spec | {"seed": spec["seed"] + 1}]
        newer_release.setattr(upgrades, "SPEC_UPGRADES", steps)
        migrate(backend.database)
        migrate(backend.database)
    assert store.current(backend, job).spec == job.spec | {"seed": 1}
    with pytest.raises(SetupError, match="newer release"):
        migrate(backend.database)
