import pytest
from shop import Shop


@pytest.fixture(scope="session")
def shared_shop(hosts):
    return Shop(hosts)


@pytest.fixture
def shop(shared_shop):
    shared_shop.requests.clear()
    return shared_shop
