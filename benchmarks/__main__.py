import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    costs,
    databases,
    edits,
    erasure,
    exports,
    figures,
    jobs,
    large,
    library,
    locations,
    locomo,
    real_model,
    recalling,
    remembering,
    scale,
    serving,
    standing,
    volumes,
)
from hack.environment import isolate

PARTS = {
    "stores": library.stores,
    "overhead": library.overhead,
    "locomo": locomo.measure,
    "recalling": recalling.measure,
    "remembering": remembering.measure,
    "serving": serving.measure,
    "model": real_model.measure,
    "jobs": jobs.measure,
    "standing": standing.measure,
    "databases": databases.measure,
    "large": large.measure,
    "history": costs.history,
    "scale": scale.measure,
    "locations": locations.measure,
    "volumes": volumes.measure,
    "erasure": erasure.measure,
    "export": exports.measure,
    "page": exports.page,
    "edits": edits.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; default: all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part called {min(unknown)}")
    isolate()
    for part in parts:
        print(f"Measuring {part}", flush=True)
        # Not /tmp, which may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            if measured := list(PARTS[part](Path(directory))):
                figures.publish(part, measured)


main()
