import gc
import os
import socket
from pathlib import Path

import httpx
import pytest
from hypothesis import settings

from stepsmith.backbones.download import fetch
from stepsmith.data.images import fashion_mnist
from stepsmith.errors import BackboneUnavailableError
from stepsmith_api.server import serving
from stepsmith_shared.backend import Backend
from stepsmith_shared.settings import Settings
from tests.support import servers
from tests.support.service import SMALL_RUNS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Workers get one thread too, from `environment`, because their jobs are compared with runs here.
os.environ |= SMALL_RUNS
# Or each of the hundreds of processes that the tests start would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SLOWEST_FIRST = (
    "tests/worker/",
    "tests/test_docs",
    "tests/cli/",
    "tests/released/",
    "tests/api/test_schemathesis",
    "tests/dashboard/",
    "tests/library/test_xla",
    "tests/library/test_training",
    "tests/library/test_optimizer_safety",
    "tests/library/",
)
DATA_DIR = os.environ.get("STEPSMITH_DATA_DIR")
NO_OMNIGLOT = "needs Omniglot: set STEPSMITH_DATA_DIR to a folder with omniglot/images_*.zip"


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip",
        action="store_true",
        help="Fail tests that skip, except for want of Omniglot where no data folder is named.",
    )


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that one core is not left to finish them alone."""
    items.sort(key=lambda item: [not item.nodeid.startswith(each) for each in SLOWEST_FIRST])


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not search it."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        reason = str(report.longrepr)
        if DATA_DIR or NO_OMNIGLOT not in reason:
            report.outcome, report.longrepr = "failed", f"skipped under --fail-on-skip: {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """No test sees the user's own service or home, or downloads from outside this machine."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith(("STEPSMITH_", "AWS_"))]:
            patch.delenv(name)
        patch.setenv("STEPSMITH_HOME", str(tmp_path_factory.mktemp("home")))
        for mirror in ("STEPSMITH_OMNIGLOT_URL", "STEPSMITH_FASHION_MNIST_URL"):
            patch.setenv(mirror, f"http://127.0.0.1:{never_listens.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture
def real_omniglot(monkeypatch):
    if not (DATA_DIR and Path(DATA_DIR, "omniglot", "images_background.zip").exists()):
        pytest.skip(NO_OMNIGLOT)
    monkeypatch.setenv("STEPSMITH_DATA_DIR", DATA_DIR)


@pytest.fixture
def real_fashion_mnist():
    if not fashion_mnist.DEBIAN_FOLDER.exists():
        pytest.skip("needs Debian's package dataset-fashion-mnist")


@pytest.fixture(scope="session")
def real_backbone():
    try:
        fetch("dinov2-small", on_progress=lambda: None)
    except BackboneUnavailableError:
        pytest.skip("needs the backbone dinov2-small, which could not be downloaded")


@pytest.fixture
def without_xla(monkeypatch):
    """For runs that end sooner than XLA compiles them, in tests of something else."""
    monkeypatch.setattr("stepsmith.kinds.optimizer.runs.has_room_for_xla", lambda: False)


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with servers.S3() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/jobs.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def backend(database_url, tmp_path):
    backend = Backend(
        Settings(
            database_url=database_url,
            broker_url=f"sqla+sqlite:///{tmp_path}/broker.db",
            storage_url=str(tmp_path / "files"),
        )
    )
    yield backend.prepare()
    backend.database.engine.dispose()


@pytest.fixture
def http(backend):
    """A real server with no worker; the tests play that part."""
    with serving(backend, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=30) as client:
        yield client
