"""One cluster policy over three teams: retention, a hold, an erasure and a restore. The demo and a test run it."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.stories.steps import STORES, contents
from tests.support.namespace import API_VERSION
from tests.support.release import Release

# Run by stock PraisonAI. Its clock is the only thing that is set.
PLANT = """
import time
from datetime import datetime, timedelta, timezone
from praisonaiagents.memory.file_memory import FileMemory
from praisonaiagents.memory.learn.stores import PersonaStore

for user in ("alice", "alice2"):
    store, memory = PersonaStore(user_id=user), FileMemory(user_id=user)
    for days in (400, 60, 20, 0):
        entry = store.add(f"<{user}> learnt {days} days ago")
        entry.created_at = entry.updated_at = (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()
        store._save()
        memory.add_long_term(f"<{user}> said {days} days ago")
        memory._long_term[-1].created_at = time.time() - days * 86400
        memory._save_long_term()
"""


@contextmanager
def cluster_policy(cluster, name):
    """Gives a function that applies it. At the end its hold is lifted, and it is deleted."""

    def apply(**spec):
        scope = {
            "namespaceSelector": {"matchLabels": {"compliance": name}},
            "selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        }
        metadata = {"name": name}
        cluster.apply(
            {"apiVersion": API_VERSION, "kind": "ClusterLearnPolicy", "metadata": metadata, "spec": scope | spec}
        )

    try:
        yield apply
    finally:
        apply(legalHold=False, mode="Audit")
        cluster.delete("ClusterLearnPolicy", name)


def request(ns, kind, name, target=None, **spec):
    spec = {"targetRef": target or {"kind": "Deployment", "name": "support"}} | spec
    ns.apply({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})


def traces(volume, bucket, prefix, needle):
    """Every file and every version of every object that holds these bytes."""
    files = volume.sh(f"grep -rlaF -e '{needle}' . || true").splitlines()
    return files + [key for key, content in bucket.versions(prefix) if needle.encode() in content]


def tell(make_namespace, name, s3, say, learnpolicy):
    """`learnpolicy` runs the command line with the bucket's credentials, and returns what it printed."""
    teams = {team: make_namespace({"compliance": name}, team) for team in ("loose", "strict", "none")}
    loose, strict, none = teams.values()
    cluster = loose.cluster
    bucket = loose.bucket(s3, name)
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": s3.env}
    volumes = {}
    for index, ns in enumerate(teams.values()):
        volumes[ns] = ns.volume(node=cluster.nodes[index % 2])
        ns.apply(ns.workload(), secret)
    cluster.apply(secret, namespace=Release.namespace)
    for ns in teams.values():
        ns.exec(ns.rolled_out()[0], "python", "-c", PLANT)
    say("In three namespaces, stock PraisonAI has stored entries and memory that are 400, 60, 20 and 0 days old.")

    rules = {"maxAgeDays": 90, "rollout": "Auto", "archive": {"purgeAfterDays": 30, "s3": bucket.spec}}
    with cluster_policy(cluster, name) as apply:
        say("\n1. A ClusterLearnPolicy says maxAgeDays: 90. One team asks for 3650, one is stricter, one has no policy")
        apply(**rules)
        loose.policy(maxAgeDays=3650, archive={"purgeAfterDays": 1}, prune={"suspend": True})
        strict.policy(maxAgeDays=30, retentionDays=10)
        for ns in (loose, strict):
            ns.condition("LearnPolicy", "support", "Ready", timeout=180)
        loose.condition("ClusterLearnPolicy", name, "Ready", timeout=180)
        for ns, learnt, said in (
            (loose, [60, 20, 0], [60, 20, 0]),
            (strict, [0], [20, 0]),
            (none, [60, 20, 0], [60, 20, 0]),
        ):
            assert contents(volumes[ns], f"{STORES}/alice/persona.json") == [
                f"<alice> learnt {d} days ago" for d in learnt
            ]
            in_memory = contents(volumes[ns], ".praisonai/memory/alice/long_term.json")
            assert in_memory == [f"<alice> said {days} days ago" for days in said]
            say(f"{ns.name}: entries of {learnt} days and memory of {said} days are left")
        effective = loose.get("LearnPolicy", "support")["status"]["effective"]
        assert effective["maxAgeDays"] == {"value": 90, "source": f"ClusterLearnPolicy/{name}"}
        assert (effective["archive.purgeAfterDays"]["value"], effective["prune.suspend"]["value"]) == (30, False)
        say(cluster.kubectl("get", "clusterlearnpolicy", name).strip())

        say("\n2. Under a legal hold, an erasure waits")
        volume, prefix = volumes[strict], f"v1/e2e/{strict.name}/"
        apply(**rules, legalHold=True)
        strict.condition("LearnPolicy", "support", "Ready")
        request(strict, "LearnErasure", "first", userId="alice")
        say(strict.condition("LearnErasure", "first", "Ready", "False", "LegalHold")["message"])
        before = traces(volume, bucket, prefix, "<alice>")
        others = traces(volume, bucket, prefix, "<alice2>")
        assert any(place.endswith(".gz") for place in before)
        assert any(place.endswith("long_term.json") for place in before)

        say("\n3. The hold is lifted, and the erasure completes")
        apply(**rules, legalHold=False)
        say(strict.condition("LearnErasure", "first", "Ready", reason="Completed", timeout=180)["message"])
        assert strict.get("LearnErasure", "first")["status"]["entries"] == 8
        assert strict.agent().entries("alice") == strict.agent().recall("alice", "said") == []
        assert traces(volume, bucket, prefix, "<alice>") == []
        assert traces(volume, bucket, prefix, "<alice2>") == others
        say(f"Her data was in {len(before)} files and object versions, and is in none. That of alice2 is untouched.")

        say("\n4. A restore brings back what is only idle, and refuses what is too old")
        since = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
        request(strict, "LearnRestore", "first", userId="alice2", store="persona", evictedAfter=since)
        say(strict.condition("LearnRestore", "first", "Ready", "False", "Partial", timeout=180)["message"])
        status = strict.get("LearnRestore", "first")["status"]
        assert (status["entries"], status["refused"]) == (1, 2)
        assert sorted(strict.agent().entries("alice2")) == ["<alice2> learnt 0 days ago", "<alice2> learnt 20 days ago"]

        say("\n5. The receipts explain every object")
        audit = learnpolicy("audit", "support", "-n", strict.name, "--verify")
        assert "0 changed, 0 missing" in audit
        assert all(word in audit for word in ("8 erased", "1 restored"))
        assert "alice" not in audit
        say(audit.strip())

        report = json.loads(learnpolicy("report", "--json"))
        ours = [each for each in report["covered"] if each["workload"].split("/")[0] in [ns.name for ns in volumes]]
        assert sorted(each["limits"]["maxAgeDays"]["value"] for each in ours) == [30, 90, 90]
        assert all(each["oldestSeenDays"] <= each["limits"]["maxAgeDays"]["value"] for each in ours)
        return learnpolicy("report")
