import httpx
import pytest

from stepsmith_api.server import serving


@pytest.fixture
def http(backend):
    """A real server with no worker; the tests play that part."""
    with serving(backend, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=30) as client:
        yield client
