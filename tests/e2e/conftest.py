import os
import signal
from collections import Counter

import pytest

pytest.register_assert_rewrite("support")

from support import sdk  # noqa: E402
from support.cluster import ClusterAsServer  # noqa: E402
from support.envd import Envd  # noqa: E402
from support.lan import Hosts  # noqa: E402
from support.server import NO_SCHEDULE, Server, leave_the_hosts_network  # noqa: E402
from support.waiting import patience  # noqa: E402

ON_A_CLUSTER = os.environ.get("AIRLOCK_TEST_CLUSTER") == "1"
OWN_SERVERS = {"spare_server", "empty_server", "works"}

servers = []
left_out = Counter()


def pytest_configure():
    leave_the_hosts_network()
    # Left to its defaults, an SDK would call E2B's real service.
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        del os.environ[name]
    os.environ["E2B_DOMAIN"] = "localhost:1"
    os.environ["E2B_API_URL"] = os.environ["E2B_SANDBOX_URL"] = "http://127.0.0.1:1"
    # So that servers are stopped and pools unmounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def why_not_on_a_cluster(item):
    if OWN_SERVERS.intersection(item.fixturenames):
        return "start a single machine's server"
    return None if "server" in item.fixturenames else "do not use the shared server"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if ON_A_CLUSTER:
        others = [item for item in items if why_not_on_a_cluster(item)]
        left_out.update(map(why_not_on_a_cluster, others))
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item not in others]
    for item in items:
        seconds = 5400 if item.get_closest_marker("soak") else 900
        item.add_marker(pytest.mark.timeout(patience(seconds)))


def pytest_terminal_summary(terminalreporter):
    for reason, count in left_out.items():
        terminalreporter.write_line(f"Not run on the cluster: {count} tests that {reason}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        alive = [each for each in servers if each.log.exists()]
        report.sections += [(f"log of {each.log.stem}", each.log_tail()) for each in alive]
    return report


def pytest_runtest_setup():
    ClusterAsServer.forget_subject()


@pytest.fixture(scope="session")
def show_log_on_failure():
    return servers.append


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
    if ON_A_CLUSTER:
        with ClusterAsServer(hosts) as cluster:
            servers.extend(cluster.machines)
            os.environ.update(cluster.start(NO_SCHEDULE).sdk_environment())
            yield cluster
        return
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
