import sys

from hack.paths import ROOT
from hack.shell import run

# What `make demo` has not installed when its first part runs. None in sys.modules makes an import fail.
WITHOUT_THE_TESTS_PACKAGES = """
import runpy, sys
import hack.system
sys.modules.update(dict.fromkeys(["pytest", "rattler", "hypothesis", "litellm"]))
hack.system.obstacle = lambda: "there is none here"
runpy.run_module("hack.demo", run_name="__main__")
"""


def test_with_no_cluster_the_demo_does_the_main_job_and_says_what_it_left_out():
    done = run(sys.executable, "-c", WITHOUT_THE_TESTS_PACKAGES, cwd=ROOT)
    assert "'alice': 'I do not know your city.'" in done.stdout
    assert "was NOT run: there is none here" in done.stdout
