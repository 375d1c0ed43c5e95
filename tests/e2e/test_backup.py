import os
import re

from hack.paths import ROOT
from hack.shell import run
from tests.stories.compliance import request
from tests.support.command import learnpolicy
from tests.support.namespace import NEVER, idle
from tests.support.records import PERSONA, numbered


def test_a_restored_backup_is_noticed_and_erased_again_with_no_bucket(cluster, ns):
    volume = ns.volume()
    volume.write(PERSONA, numbered(3, days=2))
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(prune=NEVER)
    ns.ready()
    volume.sh("cp -a .praisonai backup")
    request(ns, "LearnErasure", "one", userId="alice")
    assert ns.condition("LearnErasure", "one", "Ready", timeout=150)["message"] == "Erased 3 entries"
    ns.delete("LearnErasure", "one")

    volume.sh("rm -r .praisonai && mv backup .praisonai")
    volume.write(PERSONA, volume.json(PERSONA) | numbered(1, "later"))
    pruned = learnpolicy("prune", "deployment/support", "-n", ns.name, "--yes", env=cluster.env)
    assert (pruned.returncode, list(volume.json(PERSONA))) == (0, ["later 0"]), pruned.stderr
    ns.condition("LearnPolicy", "support", "Ready", reason="VolumeRestored")
    assert ns.get("LearnPolicy", "support")["status"]["lastPrune"]["erasedAgain"] == 3
    assert "VolumeRestored" in ns.kubectl("get", "events", "--field-selector=type=Warning")
    assert any("/receipts/prune." in name for name in volume.files())


def test_the_backup_page_saves_our_state(cluster, tmp_path):
    (command,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/backup.md").read_text(), re.DOTALL)
    path = {"PATH": f"{ROOT / '.tools/bin'}:{os.environ['PATH']}"}
    run("sh", "-ec", command, cwd=tmp_path, env={**os.environ, **cluster.env, **path})
    assert "learnpolicy-seal" in (tmp_path / "learnpolicy-state.yaml").read_text()
