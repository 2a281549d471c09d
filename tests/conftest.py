"""`pytest` runs the suite on the local back end, and `pytest --cloud` on Google Cloud's emulators.

A test that takes `site` runs on both. One that takes `local` runs only without --cloud, and one
that takes `cloud` or `emulators` only with it. Those that take `servers` or `browser` need other
programs, and run only with --servers.
"""

import os
import re
import signal
import socket
import zlib
from contextlib import closing
from itertools import repeat

import emulators as emulation
import pytest
from hypothesis import HealthCheck, settings
from mail import mail_server  # noqa: F401 (a fixture)
from servers import Web
from sites import CloudSite, Site

IS_REAL = "BQFEED_TEST_PROJECT" in os.environ

os.environ["NO_GCE_CHECK"] = "true"
os.environ["CHECKPOINT_DISABLE"] = "1"
# A shell's background job ignores Ctrl+C, and so would the commands that tests start and stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cloud", action="store_true", help="run on BigQuery and Cloud Storage")
    parser.addoption("--servers", action="store_true", help="run what needs servers or a browser")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        names = set(item.fixturenames)
        if bool(names & {"servers", "browser"}) != config.getoption("servers"):
            return False
        if not config.getoption("cloud"):
            return not names & {"cloud", "emulators"}
        return bool(names & {"site", "cloud"}) if "emulators" not in names else not IS_REAL

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(autouse=True)
def no_secrets_of_earlier_tests(monkeypatch):
    monkeypatch.setattr("bqfeed.masking._shown_as", {})


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, request):
    if IS_REAL and request.config.getoption("cloud"):
        return
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host not in ("localhost", None) and not re.fullmatch(
            r"127(\.\d+){3}|::1", os.fsdecode(host)
        ):
            pytest.fail(f"A test tried to reach {host}.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def emulators_in_turn(tmp_path_factory):
    """A new pair every few tests, since BigQuery's slows down with each job that it has run."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    def turns():
        while True:
            with emulation.running(tmp_path_factory.mktemp("emulators")) as variables:
                options = {"api_endpoint": variables["STORAGE_EMULATOR_HOST"]}
                client = storage.Client(
                    "test-project", AnonymousCredentials(), client_options=options
                )
                client.create_bucket("feeds")
                yield from repeat(variables, 15)

    with closing(turns()) as variables:
        yield variables


@pytest.fixture
def emulators(emulators_in_turn, monkeypatch):
    """The two *_EMULATOR_HOST variables, which are also set."""
    variables = next(emulators_in_turn)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def local(tmp_path, capsys):
    return Site(tmp_path / "project", capsys)


@pytest.fixture
def cloud(request, tmp_path, capsys, monkeypatch):
    import rules
    import statements

    if not IS_REAL:
        request.getfixturevalue("emulators")
    # The ledger and the batches of a test are small. A third take the way of large ones.
    third = (
        None if "proxies" in request.fixturenames else zlib.crc32(request.node.name.encode()) % 3
    )
    if third == 0:
        monkeypatch.setattr("bqfeed.gcp.warehouse._MOST_GLANCED", -1)
        monkeypatch.setattr("bqfeed.gcp.warehouse._MOST_READ", -1)
        monkeypatch.setattr("bqfeed.gcp.staging._MOST_INLINE_BYTES", -1)
    if third == 1:
        rules.guard_project(monkeypatch)
    rules.impose_limits(monkeypatch)
    site = CloudSite(tmp_path / "project", capsys)
    statements.judge_all(site, monkeypatch)
    yield site
    site.close()


@pytest.fixture
def site(request):
    return request.getfixturevalue("cloud" if request.config.getoption("cloud") else "local")


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def no_pauses(monkeypatch):
    """The pauses that a run asked for before trying again, none of which it took."""
    pauses = []
    monkeypatch.setattr("bqfeed.run.sleep", pauses.append)
    return pauses
