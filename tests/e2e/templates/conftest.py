import pytest

from support.images import Image, Registry, busybox
from support.server import Server


@pytest.fixture(scope="package")
def registries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registries")
    with Registry(folder / "hub") as hub, Registry(folder / "own", private=True) as own:
        hub.push("library/busybox", "latest", Image([busybox()]))
        yield {"docker.io": hub, "registry.test": own}


@pytest.fixture(scope="package")
def works(hosts, registries):
    """A server of their own, since what builds leave in its pool would pass for leaks."""
    mirrors = "".join(f'"{name}" = "{each.url}"\n' for name, each in registries.items())
    with Server() as server:
        yield server.start(f"{hosts.settings()}\n[registry.mirrors]\n{mirrors}", warm=0)


@pytest.fixture(autouse=True)
def point_the_sdk_there(works, monkeypatch):
    for name, value in works.sdk_environment().items():
        monkeypatch.setenv(name, value)
    yield
    works.clear()
