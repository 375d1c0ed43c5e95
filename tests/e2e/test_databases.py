"""A workload as PraisonAI's own chart makes it: PostgreSQL, a URL built from a Secret, and no claim."""

import time
from datetime import datetime

from hack import images
from tests.stories.compliance import request
from tests.support.databases import CONVERSATION_TABLES, PASSWORD
from tests.support.namespace import NEVER, idle, pod_spec
from tests.support.waiting import until

START = """
initdb --no-sync --locale=C -E UTF8 -U agent --auth=trust --pwfile=<(echo "$PASSWORD") /data/pg
echo 'host all all all password' >> /data/pg/pg_hba.conf
exec postgres -D /data/pg -h 0.0.0.0 -k /data --fsync=off
"""


def test_a_workload_with_postgresql_and_no_claim_is_pruned_and_erased(ns, s3, cluster):
    cluster.load(images.postgresql())
    ns.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"PASSWORD": PASSWORD}})
    server = ns.workload("db", claim=None)
    pod_spec(server)["securityContext"] |= {"runAsUser": 65534, "runAsGroup": 65534}
    pod_spec(server)["containers"][0] |= {
        "image": images.postgresql(),
        "command": ["bash", "-ec", START],
        "envFrom": [{"secretRef": {"name": "db"}}],
        "readinessProbe": {"exec": {"command": ["pg_isready", "-h", "/data"]}, "periodSeconds": 1, "timeoutSeconds": 5},
    }
    service = {"selector": {"app": "db"}, "ports": [{"port": 5432}]}
    agent = idle(ns.workload(claim=None, env={"DATABASE_URL": "postgresql://agent:$(POSTGRES_PASSWORD)@db/postgres"}))
    pod_spec(agent)["containers"][0]["envFrom"] = [{"secretRef": {"name": "db"}, "prefix": "POSTGRES_"}]
    ns.apply(server, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": service}, agent)
    (pod,) = ns.rolled_out("db")

    def sql(statement):
        return ns.exec(pod, "psql", "-h", "/data", "-U", "agent", "-Atc", statement, "postgres").split()

    now = time.time()
    sql(f"""{CONVERSATION_TABLES}
        INSERT INTO praison_sessions (session_id, user_id, created_at) VALUES ('a', 'ann', {now}), ('b', 'bob', {now});
        INSERT INTO praison_messages (id, session_id, role, content, created_at) VALUES
            ('1', 'a', 'user', 'old', {now - 40 * 86400}), ('2', 'a', 'user', 'hers', {now}),
            ('3', 'b', 'user', 'his', {now})
    """)
    bucket = ns.bucket(s3)
    storage = {"databases": [{"env": "DATABASE_URL"}]}
    ns.policy(maxAgeDays=30, rollout="Auto", prune=NEVER, storage=storage, archive={"s3": bucket.spec})
    status = ns.ready()
    assert ([each["content"] for each in bucket.records()], status["lastPrune"]["shipped"]) == (["old"], 1)
    assert "own disks" in status["outOfReach"][0]

    (running,) = ns.rolled_out()
    request(ns, "LearnErasure", "one", userId="ann")
    assert "own disks" in ns.condition("LearnErasure", "one", "Ready", "False", "Partial")["message"]
    assert (sql("SELECT content FROM praison_messages"), bucket.records()) == (["his"], [])
    assert PASSWORD not in f"{ns.list('Job')}{ns.list('LearnPolicy')}{ns.list('Event')}{bucket.versions()}"

    # Kubernetes keeps whole seconds, so a pod that was made in the erasure's last second might be the older.
    finished = datetime.fromisoformat(ns.get("LearnErasure", "one")["status"]["completionTime"])
    until(lambda: time.time() > finished.timestamp() + 1, "the next second")
    ns.delete("Pod", running)
    until(lambda: ns.get("LearnErasure", "one")["status"]["phase"] == "Completed", "the erasure to complete")
