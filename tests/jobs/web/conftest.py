import pytest

from tests.factories import make_pool, make_team, make_user


@pytest.fixture
def vision(db):
    make_pool(nodes=2, price=2)
    return make_team()


@pytest.fixture
def ada(vision, client):
    """Signed in."""
    client.force_login(user := make_user("ada", vision))
    return user
