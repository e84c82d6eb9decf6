import pytest

from tests.jobs.scheduling.planner.world import World


@pytest.fixture
def world():
    return World()
