import pytest

from tests.factories import make_pool, make_team, make_user


@pytest.fixture
def vision(db):
    team = make_team("vision")
    make_user("vision-user", team)
    return team


@pytest.fixture
def speech(db):
    team = make_team("speech")
    make_user("speech-user", team)
    return team


@pytest.fixture
def onprem(db):
    return make_pool("onprem", price=1)


@pytest.fixture
def cloud(db):
    return make_pool("cloud", nodes=0, max_nodes=3, scaler="cluster_api", price=3)
