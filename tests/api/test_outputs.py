import hashlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith import Client
from stepsmith.errors import ServiceError
from stepsmith_shared.thinning import Series, thin
from tests.support.service import strict_json
from tests.support.store import begin_attempt, losses, submit

ROWS = [
    (1, {"loss": 0.5}),
    (2, {"loss": math.nan, "validation_loss": 2.0}),
    (3, {"loss": math.inf}),
    (4, {"loss": -math.inf, "validation_loss": 0.25}),
]


@pytest.fixture
def attempt(backend):
    submit(backend)
    return begin_attempt(backend)


def test_metrics_are_strict_json_with_nan_and_infinities_kept(http, attempt):
    attempt.append_points(ROWS)
    url = f"/jobs/{attempt.job.id}/metrics"
    series = strict_json(http.get(url).text)["series"]
    assert series["loss"] == {
        "steps": [1, 2, 3, 4],
        "values": [0.5, "NaN", "Infinity", "-Infinity"],
    }
    assert series["accuracy"] == {"steps": [], "values": []}
    assert http.get(f"{url}?names=validation_loss&after=2").json() == {
        "series": {"validation_loss": {"steps": [4], "values": [0.25]}}
    }
    assert http.get(f"{url}?names=loss,validation_loss&format=csv").text.splitlines() == [
        "step,loss,validation_loss",
        "1,0.5,",
        "2,NaN,2.0",
        "3,Infinity,",
        "4,-Infinity,0.25",
    ]
    assert http.get(f"{url}?names=loss&names=los").status_code == 404
    with Client(str(http.base_url)) as client:
        assert client.metrics(attempt.job.id, ["loss"], after=2)["loss"]["values"] == [
            math.inf,
            -math.inf,
        ]


def test_max_points_keeps_spikes(http, attempt):
    spikes = {777: 50.0, 4001: -3.0, 9000: math.nan}
    attempt.append_points(losses(range(1, 10_001), lambda step: spikes.get(step, 1 / step)))
    loss = http.get(f"/jobs/{attempt.job.id}/metrics?max_points=20").json()["series"]["loss"]
    assert len(loss["steps"]) <= 20
    assert {1, *spikes, 10_000} <= set(loss["steps"])


@given(
    values=st.lists(st.floats(width=32, allow_nan=False), min_size=1), max_points=st.integers(2, 12)
)
def test_thinning_keeps_real_points_in_order_with_both_extremes(values, max_points):
    steps, kept = thin(Series(np.arange(len(values)), np.float32(values)), max_points)
    assert len(steps) <= max_points
    assert (np.diff(steps) > 0).all()
    assert kept.tolist() == [values[step] for step in steps]
    assert (kept.min(), kept.max()) == (min(values), max(values))


def test_weights_come_with_their_checksum_once_there_are_any(http, attempt, tmp_path):
    url = f"/jobs/{attempt.job.id}"
    assert [http.get(f"{url}/{part}").status_code for part in ("weights", "result")] == [409, 409]
    attempt.save(1, b"checkpoint", b"first")
    etag = http.get(f"{url}/weights").headers["etag"]
    assert etag == f'"{hashlib.sha256(b"first").hexdigest()}"'
    assert http.get(f"{url}/weights", headers={"If-None-Match": etag}).status_code == 304
    attempt.save(2, b"checkpoint 2", b"second")
    assert http.get(f"{url}/weights", headers={"If-None-Match": etag}).content == b"second"
    with Client(str(http.base_url)) as client:
        assert client.download(attempt.job.id, tmp_path / "phi").read_bytes() == b"second"
        attempt.storage.remove([attempt.job.weights_path])
        with pytest.raises(ServiceError, match=r"storage could not read .* \(HTTP 410\)"):
            client.download(attempt.job.id, tmp_path / "phi")
    assert (tmp_path / "phi").read_bytes() == b"second"
