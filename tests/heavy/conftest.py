from tests.jobs.api.conftest import team, user  # noqa: F401
