import subprocess
import sys

from django.conf import settings

SCRIPT = """
import sys, django
django.setup()
report = open(sys.argv[1], "w")
def main(): report.write("kept")
main()
"""


def test_a_file_that_a_script_on_the_portals_models_leaves_open_is_flushed(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "report"], cwd=settings.ASSETS, check=True)
    assert (tmp_path / "report").read_text() == "kept"
