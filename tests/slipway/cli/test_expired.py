from tests.jobs.test_retention import FILES, expire_after, trained
from tests.slipway.cli.conftest import slipway


def test_the_command_says_what_has_expired(signed_in):
    job = trained(signed_in, 3, 2, 1, files=FILES)
    expire_after(366, job)
    assert "curves expired on" in slipway("metrics", job.pk).stderr
    assert "The figures were removed on" in slipway("top", job.pk).stdout
    assert "so this spec lacks them" in slipway("show", job.pk, "--spec").stderr
    assert "were removed on" in slipway("stacks", job.pk, "--last", status=2).stderr
