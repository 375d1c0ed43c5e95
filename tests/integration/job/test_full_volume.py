"""An erasure on a volume with no room for its notice and its receipt."""

import json
import os
import subprocess
import sys

import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import TASK_VARIABLE
from tests.support.records import PERSONA, numbered, write

SCRIPT = """
mount -t tmpfs -o size=1m tmpfs "$1" && cp -r "$2"/. "$1" || exit 9
cat /dev/zero > "$1/filler" 2> /dev/null
"$0" -m learnpolicy_operator.job
cp -r "$1" "$3"
"""


@pytest.fixture
def on_full_volume(task, tmp_path):
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if sys.platform != "linux" or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this machine cannot mount a small file system")

    def erase():
        """Copies `before` to the volume, fills that, erases, and copies it to `after`."""
        (mount := tmp_path / "mount").mkdir()
        orders = task("erase", paths=[str(mount / ".praisonai")], request={"user_id": "alice"})
        env = {**os.environ, TASK_VARIABLE: orders.model_dump_json(), "LEARNPOLICY_RESULT": str(tmp_path / "result")}
        command = [*private, "sh", "-c", SCRIPT, sys.executable, mount, tmp_path / "before", tmp_path / "after"]
        subprocess.run(command, env=env, check=True)
        return Result.model_validate_json((tmp_path / "result").read_bytes())

    return erase


def test_the_persons_own_files_make_room_for_the_receipt(on_full_volume, tmp_path):
    write(tmp_path / "before" / PERSONA, numbered(200))
    result, own = on_full_volume(), tmp_path / "after/.praisonai/.learnpolicy"
    assert (result.erased, result.problems, (tmp_path / "after" / PERSONA).exists()) == (200, [], False)
    assert json.loads(max(own.glob("receipts/*")).read_bytes())["result"]["erased"] == 200
    assert len(list(own.glob("erasures/*"))) == 1


def test_if_that_is_too_little_the_data_is_gone_and_the_erasure_is_not_complete(on_full_volume, tmp_path):
    write(tmp_path / "before" / PERSONA, numbered(1))
    result = on_full_volume()
    assert (result.erased, {each.reason for each in result.problems}) == (1, {"VolumeFull"})
    assert not (tmp_path / "after" / PERSONA).exists()


def test_a_hold_still_stops_it(on_full_volume, tmp_path):
    write(tmp_path / "before" / PERSONA, numbered(200))
    write(tmp_path / "before/.praisonai/.learnpolicy/holds/one.json", {})
    assert (on_full_volume().held, (tmp_path / "after" / PERSONA).exists()) == (True, True)
