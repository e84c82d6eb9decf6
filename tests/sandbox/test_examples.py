import pytest

from jobs.examples import EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_carries_the_script_that_it_runs(name):
    spec = EXAMPLES[name].spec("some/image:1")
    assert spec["command"].split()[-1] in spec["files"]
    for file, text in spec["files"].items():
        compile(text, file, "exec")
