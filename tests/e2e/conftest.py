import os
import signal

import pytest

pytest.register_assert_rewrite("support")

from support import sdk  # noqa: E402
from support.envd import Envd  # noqa: E402
from support.lan import Hosts  # noqa: E402
from support.server import Server, leave_the_hosts_network  # noqa: E402
from support.waiting import patience  # noqa: E402

servers = []


def pytest_configure():
    leave_the_hosts_network()
    # Left to its defaults, an SDK would call E2B's real service.
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        del os.environ[name]
    os.environ["E2B_DOMAIN"] = "localhost:1"
    os.environ["E2B_API_URL"] = os.environ["E2B_SANDBOX_URL"] = "http://127.0.0.1:1"
    # So that servers are stopped and pools unmounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        seconds = 5400 if item.get_closest_marker("soak") else 900
        item.add_marker(pytest.mark.timeout(patience(seconds)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        logs = [each.log_tail() for each in servers if each.log.exists()]
        report.sections += [("server log", log) for log in logs]
    return report


def running_server():
    with Server() as server:
        servers.append(server)
        yield server


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """All that the sandboxes of `server` can reach."""
    return Hosts(tmp_path_factory.mktemp("hosts"))


@pytest.fixture(scope="session")
def server(hosts):
    """Shared by most tests, and the one that the SDK talks to."""
    for server in running_server():
        os.environ.update(server.start(hosts.settings()).sdk_environment())
        yield server


@pytest.fixture(scope="session")
def spare_server():
    yield from running_server()


@pytest.fixture
def start_server(spare_server):
    """Starts a server that the test has to itself. Its template is booted once for all tests."""
    yield lambda *settings, **options: spare_server.start(*settings, **options).clear()
    spare_server.clear_and_stop()


@pytest.fixture
def empty_server():
    """Not yet started, and with nothing in its data directory."""
    yield from running_server()


@pytest.fixture(scope="session")
def sandbox(server):
    """Shared: a test leaves it working, and keeps its files in `folder`."""
    return sdk.create(envs={"FROM_CREATE": "create"}, timeout=patience(7200))


@pytest.fixture
def folder(sandbox):
    path = f"/home/user/{os.urandom(6).hex()}"
    sandbox.files.make_dir(path)
    return path


@pytest.fixture
def envd(server, sandbox):
    return Envd(server, sandbox.sandbox_id)


@pytest.fixture
def create(server):
    """Makes sandboxes for one test."""
    made = []

    def create(**options):
        made.append(sdk.create(**options))
        return made[-1]

    yield create
    for each in made:
        each.kill()
