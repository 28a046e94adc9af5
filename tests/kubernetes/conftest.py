import pytest

from verify.network import isolate


@pytest.fixture(scope="session", autouse=True)
def no_way_out():
    isolate()
