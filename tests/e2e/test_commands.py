"""The command line against a cluster."""

import json
import secrets
import signal
import subprocess

import pytest

from learnpolicy_operator.api.reading import READER_LABEL
from tests.stories.compliance import cluster_policy
from tests.support.command import LEARNPOLICY, learnpolicy
from tests.support.namespace import NEVER, idle
from tests.support.records import PERSONA, numbered
from tests.support.release import Release
from tests.support.remembering import LONG_TERM, fact, verbatim
from tests.support.waiting import until


def places_in(done):
    rows = map(json.loads, done.stdout.splitlines())
    return sorted((row["workload"], row["store"], row["state"], row["record"]["content"]) for row in rows)


def as_editor_of(ns, file):
    """A kubeconfig with no more than the built-in role `edit`, in one namespace."""
    ns.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", f"--serviceaccount={ns.name}:default")
    config = json.loads(ns.kubectl("config", "view", "--raw", "--minify", "--flatten", "--output=json"))
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "default").strip()}
    file.write_text(json.dumps(config))
    return file


@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_one_person_is_exported_audited_and_erased_across_the_cluster(cluster, namespaces, s3, tmp_path):
    name = f"rules-{secrets.token_hex(3)}"
    user, here, gone = (
        f"person-{secrets.token_hex(3)}",
        namespaces({"compliance": name}),
        namespaces({"compliance": name}),
    )
    bucket = here.bucket(s3, name)
    gone.bucket(s3, name, bucket.name)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": s3.env}
    cluster.apply(secret, namespace=Release.namespace)
    volume, editor = here.volume(), as_editor_of(here, tmp_path / "kubeconfig")
    for ns, each in ((here, volume), (gone, gone.volume())):
        each.write(PERSONA.replace("alice", user), numbered(2))
        ns.apply(idle(ns.workload(replicas=0)))
    volume.write(PERSONA, numbered(1, "alice's"))
    support, former = (f"{ns.name}/Deployment/support" for ns in (here, gone))
    own = [(support, "persona", "live", "fact 1"), (support, "persona", "shipped", "fact 0")]

    def command(*arguments):
        return learnpolicy(*arguments, env=cluster.env)

    def readers():
        return [pod for pod in cluster.list("Pod", None, READER_LABEL) if "deletionTimestamp" not in pod["metadata"]]

    with cluster_policy(cluster, name) as apply:
        apply(maxEntries=1, prune=NEVER, archive={"s3": bucket.spec})
        here.condition("ClusterLearnPolicy", name, "Ready", timeout=200)
        gone.remove()

        done = command("export", "deployment/support", "-n", here.name, "--user", user, "--kubeconfig", editor)
        assert (done.returncode, done.stderr, places_in(done)) == (0, "", own)

        arguments = [LEARNPOLICY, "export", "deploy/support", "-n", here.name, "--user", user]
        with subprocess.Popen(arguments, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as stopped:
            (pod,) = until(readers, "a reader")
            stopped.send_signal(signal.SIGINT)
        assert (stopped.returncode, readers(), user in json.dumps(pod)) == (1, [], False)

        until(lambda: not cluster.get("Namespace", gone.name), "the namespace to go")
        # Other tests' namespaces may have left data that is out of reach, so the exit codes say nothing here.
        done = command("export", "-A", "--user", user)
        assert places_in(done) == sorted([*own, (former, "persona", "shipped", "fact 0")]), done.stderr
        assert here.name not in done.stderr and gone.name not in done.stderr

        (receipt,) = [key for key, _ in bucket.versions() if f"/{gone.name}/" in key and "receipts/" in key][-1:]
        bucket.client.delete_object(Bucket=bucket.name, Key=receipt)
        done = command("audit", "-A", "--verify", "--json")
        chains = {each["workload"]: each.get("verification", {}).get("chain") for each in json.loads(done.stdout)}
        assert chains[support]["confirmed"] and not (chains[support]["removed"] or chains[support]["notChecked"])
        assert (done.returncode, chains[former]["removed"]) == (1, [receipt.rpartition("/")[2]])

        done = command("erase", "-A", "--user", user, "--yes", "--json")
        status = json.loads(done.stdout)
        cluster.delete("ClusterLearnErasure", status["name"])
        assert (status["entries"], done.returncode == 0) == (3, status["phase"] == "Completed"), done.stdout
        assert not {here.name, gone.name} & {each["namespace"] for each in status.get("incomplete", ())}
        assert (bucket.records(), list(volume.json(PERSONA))) == ([], ["alice's 0"])
        assert not [file for file in volume.files() if user in file]

        done = command("report", "--verify", "--json")
        report = json.loads(done.stdout)
        (erasure,) = [each for each in report["erasures"] if each["name"] == status["name"]]
        faults = {each["workload"]: each["faults"] for each in report["verified"]}
        assert (erasure["entries"], erasure["finished"]) == (3, status["completionTime"])
        assert (done.returncode, faults[support]) == (1, []), done.stderr
        assert f"Removed receipt: {receipt.rpartition('/')[2]}" in faults[former]
        assert readers() == []


def test_an_editor_lists_forgets_and_restores_a_fact_of_a_workload(cluster, namespaces, tmp_path):
    ns = namespaces()
    volume, editor = ns.volume(), as_editor_of(ns, tmp_path / "kubeconfig")
    volume.write(LONG_TERM, [fact("a", "Avoids peanuts", "No nuts"), fact("c", "In Oslo"), verbatim("v", "No nuts")])
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(maxEntries=5, prune=NEVER)
    ns.ready()

    def command(verb, *arguments):
        where = ("deployment/support", "-n", ns.name, "--kubeconfig", editor)
        done = learnpolicy(verb, *where, *arguments, "--json", env=cluster.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def stored():
        return sorted(item["id"] for item in volume.json(LONG_TERM))

    assert [row["id"] for row in command("facts", "--user", "alice")["facts"]] == ["a", "c"]
    assert (command("forget", "--user", "alice", "--matching", "peanuts", "--yes")["evicted"], stored()) == (2, ["c"])
    assert volume.stat(LONG_TERM)[0] == volume.owner
    assert "forget" in [receipt["action"] for receipt in command("audit", "--verify")["receipts"]]
    command("restore", "--user", "alice", "--id", "a")
    assert stored() == ["a", "c"]
