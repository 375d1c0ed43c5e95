import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from hack.environment import isolate
from hack.paths import BIN, ROOT
from hack.progress import say, step
from hack.shell import run
from hack.system import has_docker, install_packages, obstacle
from tests.stories import local


def install_for_the_cluster() -> None:
    groups = ("clients", "minio", "kind" if has_docker() else "cluster")
    with step("Installing Kubernetes, Helm and MinIO into .tools"):
        pins = f"--constraints={ROOT}/requirements/dev.txt"
        run(BIN / "uv", "pip", "install", f"--python={sys.executable}", pins, "py-rattler", "pytest")
        run(sys.executable, "-m", "hack.tools", *groups, cwd=ROOT)
    install_packages()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.demo")
    parser.add_argument("--keep", action="store_true", help="leave the cluster running")
    parser.add_argument("--local", action="store_true", help="stop before the cluster")
    options = parser.parse_args()
    if not __debug__:
        sys.exit("The demo checks its steps with assert, which PYTHONOPTIMIZE turns off. Unset it.")
    isolate()

    say("\n== The main job, with no cluster ==\n")
    say("PraisonAI is the real one. The model is a small scripted server, so no key is needed.")
    with tempfile.TemporaryDirectory(prefix="learnpolicy-demo-") as directory:
        local.tell(Path(directory).resolve(), say)
    say("\nEvery step with no cluster passed.")
    if options.local:
        return
    if reason := obstacle():
        say(f"The rest of the demo needs a cluster, and was NOT run: {reason}.")
        say("To go on with a cluster of your own, see docs/tutorial.md.")
        return

    say("\n== Setting up a throwaway cluster ==\n")
    say("This takes some minutes the first time. Ctrl-C stops it, and `make demo-local` leaves it out.")
    install_for_the_cluster()
    # Imported only now, because it needs the packages that were just installed.
    importlib.invalidate_caches()
    from hack.demo import on_cluster

    on_cluster.show(keep=options.keep)


try:
    main()
except KeyboardInterrupt:
    print("\nThe demo was stopped.", file=sys.stderr)
    sys.exit(130)
