import os
import socket
import ssl
import subprocess
import sys

import httpx
import pytest

from stepsmith import Client
from stepsmith.core import paths
from stepsmith.errors import ServiceError
from stepsmith_api import peers, sessions
from stepsmith_api.server import serving
from stepsmith_api.sessions import COOKIE
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.errors import SetupError
from stepsmith_shared.settings import read_settings
from tests.support.images import class_files, names, written
from tests.support.servers import program, recording
from tests.support.service import environment, service
from tests.support.specs import few_shot
from tests.support.store import with_settings

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux knows a peer's user")
PAGE = {"Accept": "text/html"}


@pytest.fixture
def unknown_peers(monkeypatch):
    """As on macOS."""
    monkeypatch.setattr(peers, "user_of", lambda client, server: None)


def token_file(address, port):
    return paths.home() / "tokens" / f"{address}-{port}"


def curl(url, *options, user=None):
    """The status of the answer."""
    command = [program("curl"), "-qgs", "--noproxy", "*", "-w", "%{http_code}", *options, url]
    done = subprocess.run(command, user=user, cwd="/", capture_output=True, text=True, check=True)
    return int(done.stdout[-3:])


@on_linux
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_default_server_serves_its_owner_and_refuses_other_users(backend, host):
    if os.geteuid():
        pytest.skip("needs root, to start a process as another user")
    with serving(backend, host, 0) as url, Client(url) as client:
        job = f"{url}/jobs/{client.cancel(client.submit(few_shot()))['id']}"
        assert curl(job, user="nobody") == curl(job, "-X", "DELETE", user="nobody") == 401
        assert curl(f"{url}/health", user="nobody") == 200
        with socket.create_connection((host, httpx.URL(url).port)) as the_owners:
            port = the_owners.getsockname()[1]
            posing = f"X-Forwarded-For: {url.removeprefix('http://').rpartition(':')[0]}:{port}"
            assert curl(job, "-H", posing, user="nobody") == 401
        token = token_file(host, httpx.URL(url).port).read_text().strip()
        assert curl(job, "-H", f"Authorization: Bearer {token}", user="nobody") == 200
        assert curl(job, "-X", "DELETE") == 204


@on_linux
def test_a_socket_that_is_closed_or_only_listens_has_no_user(database_url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = listener.getsockname()
        with socket.create_connection(server) as connection:
            accepted, client = listener.accept()
            connection.shutdown(socket.SHUT_WR)
            assert peers.user_of(client, server) == os.geteuid()
        with accepted:
            assert peers.user_of(client, server) is None
        assert peers.user_of(server, ("127.0.0.1", 1)) is None


def test_a_call_through_the_owners_proxy_needs_the_token(http):
    assert http.get("/jobs", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 401


def test_where_the_user_is_unknown_the_token_is_found_in_the_home(backend, unknown_peers, tmp_path):
    with serving(backend, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as http:
        file = token_file("127.0.0.1", http.base_url.port)
        assert file.stat().st_mode & 0o777 == 0o600
        refusal = http.get("/jobs")
        assert (refusal.status_code, str(file) in refusal.text) == (401, True)
        assert str(file) in http.get("/sign-in").text
        http.post("/sign-in", data={"token": file.read_text()})
        assert http.get("/jobs").status_code == 200
        client = Client(url.replace("127.0.0.1", "localhost"))
        job = client.submit(few_shot())
        with Client(url) as uploader:  # whose first call is refused, and is sent again
            assert (
                uploader.upload(written(tmp_path / "pets", class_files(names(2))))["classes"] == 2
            )
    assert not file.exists()
    with serving(backend, "127.0.0.1", http.base_url.port), client:
        assert client.job(job)["status"] == "queued"  # with the new token
        assert httpx.get(f"{url}/jobs", cookies=http.cookies, timeout=60).status_code == 401


def test_the_homes_token_goes_to_no_other_server(database_url, tmp_path, monkeypatch):
    def tokens_sent(url, calls):
        with Client(url) as client, pytest.raises(ServiceError, match="HTTP 401"):
            client.workers()
        return {headers["Authorization"] for headers in calls}

    monkeypatch.setenv("STEPSMITH_HOME", str(tmp_path))
    with service(environment(tmp_path), "api") as api:
        port = api.http.base_url.port
        with recording("127.0.0.1", 0) as (url, calls):
            assert tokens_sent(url, calls) == {None}
        with recording("::1", port) as (url, calls), Client(f"localhost:{port}") as client:
            assert client.workers() == []
            assert tokens_sent(url, calls) == {None}
    api.process.wait()
    assert token_file("127.0.0.1", port).exists()  # it was killed
    with recording("127.0.0.1", port) as (url, calls):
        assert tokens_sent(url, calls) == {None}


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
        assert http.get("/", headers=PAGE).headers["location"] == "/sign-in"
        assert http.post("/sign-in", data={"token": "guess"}).status_code == 401
        cookie = http.post("/sign-in", data={"token": "ses ame+φ"}).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert "ame+" not in cookie
        assert http.post("/jobs", json=few_shot(), headers={"Origin": url}).status_code == 201
        assert http.get("/jobs", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        for forged in ("", http.cookies[COOKIE][:-1], "9" * 5000):
            assert httpx.get(f"{url}/jobs", cookies={COOKIE: forged}, timeout=60).status_code == 401
        http.post("/sign-out")
        assert http.get("/jobs").status_code == 401
        with Client(url, "ses ame+φ") as client:
            assert len(list(client.jobs())) == 1


def test_a_session_ends_in_every_api_process_by_signing_out_or_with_time(backend, monkeypatch):
    def serving_with(token):
        return serving(with_settings(backend, token=token), "127.0.0.1", 0)

    def sign_in(url):
        answer = httpx.post(f"{url}/sign-in", data={"token": "sesame"}, timeout=60)
        return {"Cookie": f"{COOKIE}={answer.cookies[COOKIE]}"}

    def status(url, session):
        return httpx.get(f"{url}/jobs", headers=session, timeout=60).status_code

    with serving_with("sesame") as one, serving_with("sesame") as two, serving_with("new") as new:
        leaving, staying = sign_in(one), sign_in(one)
        assert (status(two, leaving), status(new, leaving)) == (200, 401)
        httpx.post(f"{one}/sign-out", headers=leaving, timeout=60)
        assert (status(one, leaving), status(two, leaving), status(two, staying)) == (401, 401, 200)
        monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
        answer = httpx.post(f"{one}/sign-in", data={"token": "sesame"}, timeout=60)
        assert status(one, {"Cookie": answer.headers["set-cookie"].partition(";")[0]}) == 401


def test_a_link_survives_signing_in_unless_it_leads_to_another_site(backend):
    guarded, form = with_settings(backend, token="sesame"), {"token": "sesame"}
    with serving(guarded, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as http:
        link = "/jobs?search=a%26b%20%C3%BC&limit=5"
        page = http.get(link, headers=PAGE).headers["location"]
        assert http.post(page, data=form).headers["location"] == link
        for foreign in ("https://x.example", "//x.example", "/\\x.example", "/\t/x.example", "x:"):
            answer = http.post("/sign-in", params={"next": foreign}, data=form)
            assert answer.headers["location"] == "/"


def test_a_token_from_a_windows_env_file_works(backend, monkeypatch):
    monkeypatch.setenv("STEPSMITH_TOKEN", "sesame\r")
    guarded = with_settings(backend, token=read_settings().token)
    with serving(guarded, "127.0.0.1", 0) as url, Client(f"{url}\r") as client:
        assert client.workers() == []
    monkeypatch.setenv("STEPSMITH_TOKEN", "\r")
    assert read_settings().token is None
    monkeypatch.setenv("STEPSMITH_TOKEN", "ses\rame")
    with pytest.raises(SetupError, match=r"^STEPSMITH_TOKEN: holds a control character"):
        read_settings()


def test_the_broker_takes_json_only_and_checks_a_certificate(backend):
    assert list(backend.doorbell.celery.conf.accept_content) == ["json"]
    connection = Doorbell("rediss://127.0.0.1:1/0").celery.connection_for_write()
    assert connection.ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}
