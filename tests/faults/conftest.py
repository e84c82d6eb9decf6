import pytest

from tests.e2e.conftest import start_or_attach, submit

__all__ = ["submit"]


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory):
    """With two of each process."""
    with start_or_attach(tmp_path_factory, SLIPWAY_SANDBOX_COPIES="2") as running:
        yield running
