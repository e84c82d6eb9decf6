import pytest

from jobs.clusters.check import OLDEST_VERSION
from portal.sandbox.errors import SandboxError
from portal.sandbox.versions import DEFAULT, OLDEST_MINOR, KubernetesVersion

PUBLISHED = ["1.29.4", "1.30.3", "1.30.14", "1.34.0"]


@pytest.mark.parametrize(
    ("text", "read"),
    [("1.30.3", "1.30.3"), (" v1.30.3 ", "1.30.3"), ("1.30", "1.30"), ("1.34.0", "1.34.0"), ("", str(DEFAULT))],
)
def test_a_version_is_read_as_people_write_it(text, read):
    version = KubernetesVersion.parse(text)
    version.require_among(PUBLISHED)
    assert str(version) == read


@pytest.mark.parametrize("text", ["30", "1", "2.30", "1.30.", "1.30.*", "1.30.3-k3s1"])
def test_anything_else_is_refused(text):
    with pytest.raises(SandboxError, match="is not a version of Kubernetes"):
        KubernetesVersion.parse(text)


@pytest.mark.parametrize("text", ["1.30.1", "1.31", "1.300"])
def test_an_unpublished_version_is_told_the_usable_ones(text):
    with pytest.raises(SandboxError, match=rf"no Kubernetes {text} .* It has: 1.30.3, 1.30.14, 1.34.0\."):
        KubernetesVersion.parse(text).require_among(PUBLISHED)


def test_the_sandbox_runs_every_version_that_the_check_accepts():
    assert OLDEST_VERSION == (1, OLDEST_MINOR)
