import ssl

import httpx
import pytest

from stepsmith import Client
from stepsmith.errors import ServiceError
from stepsmith_api.access import COOKIE, session_until
from stepsmith_api.server import serving
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.errors import SetupError
from tests.support.specs import few_shot
from tests.support.store import with_settings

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
    guarded = with_settings(backend, token="sesame")
    with serving(guarded, "127.0.0.1", 0) as url:
        assert httpx.get(f"{url}/health", timeout=60).status_code == 200
        for path in ("", "docs", "openapi.json", "metrics", "workers", "jobs?token=sesame"):
            assert httpx.get(f"{url}/{path}", timeout=60).status_code == 401
        with Client(url, "guess") as client, pytest.raises(ServiceError, match="HTTP 401"):
            client.submit(few_shot())
        with Client(url, "sesame") as client:
            assert client.submit(few_shot())["status"] == "queued"


def test_signing_in_gives_a_cookie_that_only_this_servers_pages_can_use(backend):
    guarded = with_settings(backend, token="ses ame+φ")
    with serving(guarded, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as http:
        assert http.get("/jobs", headers={"Accept": "text/html"}).headers["location"] == "/sign-in"
        assert http.post("/sign-in", data={"token": "guess"}).status_code == 401
        cookie = http.post("/sign-in", data={"token": "ses ame+φ"}).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert "ame+" not in cookie
        assert http.post("/jobs", json=few_shot(), headers={"Origin": url}).status_code == 201
        assert http.get("/jobs", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        expired, signature = session_until(1000, guarded.settings.token).split(".")
        for forged in (f"{expired}.{signature}", f"99999999999.{signature}", "9" * 5000):
            assert httpx.get(f"{url}/jobs", cookies={COOKIE: forged}, timeout=60).status_code == 401
        http.post("/sign-out")
        assert http.get("/jobs").status_code == 401
        with Client(url, "ses ame+φ") as client:
            assert len(list(client.jobs())) == 1


def test_the_broker_takes_json_only_and_checks_a_certificate(backend):
    assert list(backend.doorbell.celery.conf.accept_content) == ["json"]
    connection = Doorbell("rediss://127.0.0.1:1/0").celery.connection_for_write()
    assert connection.ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}
