"""What an administrator sees of a hold and an erasure, through kubectl and through the controller's metrics."""

from prometheus_client.parser import text_string_to_metric_families

from tests.stories.compliance import request
from tests.support.namespace import NEVER, idle, name_of
from tests.support.records import PERSONA, numbered
from tests.support.waiting import until


def test_a_hold_and_the_erasure_that_waits_for_it_show_until_they_end(ns, operator):
    def page():
        (controller,) = operator.pods("controller")
        return ns.cluster.http(operator.namespace, f"pods/{name_of(controller)}:8080", "/metrics").text

    def series(name):
        samples = (sample for family in text_string_to_metric_families(page()) for sample in family.samples)
        return [s for s in samples if s.name == f"learnpolicy_{name}" and s.labels["workload_namespace"] == ns.name]

    def hold_column():
        headings, row = ns.kubectl("get", "learnpolicy").splitlines()
        return row[headings.index("HOLD") :].split()[0]

    ns.volume().write(PERSONA, numbered(3))
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(prune=NEVER, legalHold=True)
    ns.ready()
    request(ns, "LearnErasure", "forget-alice", userId="alice")
    ns.condition("LearnErasure", "forget-alice", "Ready", "False", "LegalHold")
    assert (hold_column(), series("legal_hold")[0].value) == ("true", 1)
    assert [sample.labels["phase"] for sample in series("erasure_deadline_timestamp_seconds")] == ["Waiting"]
    assert series("oldest_entry_timestamp_seconds")
    assert "alice" not in page()

    ns.policy(prune=NEVER, legalHold=False)
    ns.condition("LearnErasure", "forget-alice", "Ready")
    until(lambda: not series("erasure_deadline_timestamp_seconds"), "the deadline to go")
    assert hold_column() == "false"
    ns.delete("LearnErasure", "forget-alice")
    ns.delete("LearnPolicy", "support")
    until(lambda: not (series("erasures") or series("shipped_total")), "the series to go")
