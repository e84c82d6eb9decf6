import pytest

from tests.factories import make_user


@pytest.fixture
def root(db, client):
    user = make_user("root", is_superuser=True, is_staff=True)
    client.force_login(user)
    return user
