import httpx
import pytest

from stepsmith import Client
from stepsmith.errors import ServiceError
from stepsmith_api.server import serving
from stepsmith_shared.backend import Backend
from stepsmith_shared.errors import SetupError
from stepsmith_shared.settings import Settings
from tests.support.specs import few_shot

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_without_a_token_other_sites_pages_are_refused(http):
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Host": "site.example"},
    ):
        assert http.post("/jobs", json=few_shot(), headers=headers).status_code == 403
    own_page = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    assert http.get("/jobs", headers=own_page).json()["items"] == []


def test_without_a_token_only_loopback_is_served(backend):
    with pytest.raises(SetupError, match="set STEPSMITH_TOKEN"), serving(backend, "0.0.0.0", 0):
        pass


def test_with_a_token_everything_but_health_needs_it(backend):
    guarded = Backend(Settings(**dict(backend.settings) | {"token": "sesame"}))
    with serving(guarded, "127.0.0.1", 0) as url:
        assert httpx.get(f"{url}/health").status_code == 200
        assert httpx.get(f"{url}/openapi.json").status_code == 401
        with Client(url, "guess") as client, pytest.raises(ServiceError, match="HTTP 401"):
            client.submit(few_shot())
        with Client(url, "sesame") as client:
            assert client.submit(few_shot())["status"] == "queued"
