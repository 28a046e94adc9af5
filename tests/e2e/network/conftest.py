import json
import subprocess

import pytest

from support import CHECKOUT

NAMES = ("web.test", "git.test", "pypi.test", "files.test", "npm.test", "deb.test")


@pytest.fixture(scope="session")
def web(hosts):
    """Node's HTTP/1.1 and HTTP/2 server. Gives the folder that it serves."""
    folder = hosts.folder / "web"
    folder.mkdir()
    program = CHECKOUT / "tests/e2e/js/origin.mjs"
    command = ["node", program, hosts.add(*NAMES), *hosts.authority.issue(*NAMES), folder]
    with hosts.lan.inside(lambda: subprocess.Popen(command, stdout=subprocess.PIPE)) as process:
        try:
            assert process.stdout.readline() == b"listening\n"
            yield folder
        finally:
            process.kill()


@pytest.fixture
def recorded(web):
    """Gives the requests that have come to /record since it was last called."""
    path = web / "recorded"
    path.write_text("")
    with path.open() as lines:
        yield lambda: [json.loads(line) for line in lines]


@pytest.fixture(scope="session")
def mocks(hosts):
    return hosts.add_mock("a.test", "xn--bcher-kva.test"), hosts.add_mock("b.test")


@pytest.fixture
def a(mocks):
    mocks[0].forget()
    return mocks[0]


@pytest.fixture
def b(mocks):
    mocks[1].forget()
    return mocks[1]


@pytest.fixture
def make(server):
    """Makes sandboxes with these fields, for one test."""
    made = []

    def make(network=None, **fields):
        made.append(server.create(network=network, **fields))
        return made[-1]

    yield make
    for each in made:
        server.api("DELETE", f"/sandboxes/{each}")
