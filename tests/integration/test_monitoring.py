"""The chart's alerts and dashboard, run by promtool."""

import json
import re
from datetime import UTC, datetime

import pytest
import yaml

from hack.paths import ROOT
from hack.shell import run
from learnpolicy_operator.api.result import PodReports, Result
from tests.support.chart import of_kind, rendered
from tests.support.controller import Controller
from tests.support.metrics import page, samples
from tests.support.tools import tool

DAY = 86400
WORKLOAD = '{workload_namespace="ns",workload="w"}'
READY = "learnpolicy_controller_ready"
DEADLINE = 'learnpolicy_erasure_deadline_timestamp_seconds{kind="ClusterLearnErasure",phase="Waiting"}'
NEXT_PRUNE = f"learnpolicy_next_prune_timestamp_seconds{WORKLOAD}"
OWED = f"learnpolicy_prune_owed_since_timestamp_seconds{WORKLOAD}"


@pytest.fixture(scope="module")
def chart():
    return rendered("serviceMonitor.enabled=true", "prometheusRule.enabled=true", "dashboard.enabled=true")


@pytest.fixture(scope="module")
def rules(chart):
    return of_kind(chart, "PrometheusRule")[0]["spec"]


@pytest.fixture(scope="module")
def dashboard(chart):
    (config_map,) = of_kind(chart, "ConfigMap")
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    return json.loads(config_map["data"]["learnpolicy.json"])


@pytest.fixture(scope="module")
def busy():
    """A controller that has something to say under every metric."""
    cluster, then = Controller(), datetime(2025, 6, 1, tzinfo=UTC)
    cluster.deployment()
    cluster.deployment("stray", labels={}, claim=None, image="praisonai")
    cluster.cluster_policy(maxAgeDays=30, archive={"purgeAfterDays": 90, "s3": {"bucket": "archive"}})
    reports = PodReports(
        flushes={"completed": 1}, recalls={"empty": 1}, flush_tokens={"input": 9}, facts_refused={"tooMany": 1}
    )
    cluster.run_jobs(Result(oldest_entry=then, oldest_archived=then, reports=reports))
    cluster.deployment("pruning", claim="other")
    cluster.apply("PersistentVolumeClaim", "other", spec={}, status={"phase": "Bound"})
    target = {"kind": "Deployment", "name": "stray"}
    cluster.apply("LearnErasure", "ticket", spec={"targetRef": target, "userId": "alice"})
    return cluster


def promtool_test(directory, rules, cases):
    """Each case is the input series, and queries with the samples that they must give after four hours."""
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {"expr": query, "eval_time": "4h", "exp_samples": [{"labels": each, "value": 1} for each in expected]}
                for query, expected in queries.items()
            ],
        }
        for series, queries in cases
    ]
    (directory / "rules.yaml").write_text(yaml.safe_dump(rules))
    document = {"rule_files": ["rules.yaml"], "evaluation_interval": "5m", "tests": tests}
    (directory / "test.yaml").write_text(yaml.safe_dump(document))
    for arguments in (("check", "rules", "rules.yaml"), ("test", "rules", "test.yaml")):
        done = run(tool("promtool"), *arguments, cwd=directory, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def queries_of(dashboard):
    """With the legend of each, and with what Grafana puts for All."""
    (variable,) = (each for each in dashboard["templating"]["list"] if each["name"] == "namespace")
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    found = [
        (each["expr"].replace("$namespace", variable["allValue"]), each.get("legendFormat", "")) for each in targets
    ]
    return [*found, (selector, "{{" + label + "}}")]


def test_each_alert_fires_when_it_should_and_only_then(chart, rules, tmp_path):
    def steady(**values):
        return {f"learnpolicy_{name}{WORKLOAD}": f"{value}x300" for name, value in values.items()}

    up, dies, down = {READY: "1x300"}, {READY: "1x60 stale"}, "LearnPolicyControllerDown"
    old_archive = {"oldest_archived_timestamp_seconds": -94 * DAY, "purge_after_seconds": 90 * DAY}
    flushes = f'learnpolicy_flushes_total{WORKLOAD[:-1]},outcome="error"}}'
    cases = [
        (up | steady(ready=1, prune_overdue=0, uninjected_pods=0) | {DEADLINE: f"{4 * DAY}x300"}, []),
        ({}, [down]),
        (up | {"learnpolicy_reconcile_errors_total": "0+1x300"}, ["LearnPolicyReconcileErrors"]),
        (up | steady(ready=0, uninjected_pods=1), ["LearnPolicyNotReady", "LearnPolicyPodsUninjected"]),
        (up | steady(unshipped_entries=5) | {flushes: "0+1x300"}, ["LearnPolicyBacklog", "LearnPolicyFlushFailing"]),
        (up | steady(flush_failing=0, turns_given_up_total=3), []),
        (up | steady(flush_failing=1), ["LearnPolicyFlushFailing"]),
        (up | {f"learnpolicy_turns_given_up_total{WORKLOAD}": "0x200 2x100"}, ["LearnPolicyTurnsLost"]),
        (up | steady(backlog_overdue=0, waiting_messages=9), []),
        (up | steady(backlog_overdue=1), ["LearnPolicyFlushOverdue"]),
        (up | steady(prune_overdue=1), ["LearnPolicyRetentionStale"]),
        (up | {'learnpolicy_sweep_overdue{policy="rules"}': "1x300"}, ["LearnPolicyRetentionStale"]),
        (up | steady(oldest_entry_timestamp_seconds=-31 * DAY, max_age_seconds=30 * DAY), []),
        (up | steady(oldest_entry_timestamp_seconds=-33 * DAY, max_age_seconds=30 * DAY), ["LearnPolicyDataPastLimit"]),
        (up | steady(**old_archive, legal_hold=0), ["LearnPolicyArchivePastLimit"]),
        (up | steady(**old_archive, legal_hold=1), []),
        (up | {DEADLINE: f"{2 * DAY}x300"}, ["LearnErasureDeadlineNear"]),
        (up | {DEADLINE: "60x300"}, ["LearnErasureDeadlineNear"]),
        (up | {DEADLINE: "60x30 stale"}, []),
        # The deadline comes near, or the prune becomes due, only after the controller has gone.
        (dies | {DEADLINE: f"{3 * DAY + 7200}x60 stale"}, [down, "LearnErasureDeadlineNear"]),
        (dies | {NEXT_PRUNE: "7200x60 stale"}, [down, "LearnPolicyRetentionStale"]),
        # A prune was running or overdue when it went, so that no next one was scheduled.
        (dies | {OWED: "3500x60 stale"}, [down, "LearnPolicyRetentionStale"]),
        (dies | {f"learnpolicy_prune_overdue{WORKLOAD}": "1x60 stale"}, [down, "LearnPolicyRetentionStale"]),
        ({READY: "1x60 0x240", DEADLINE: f"{3 * DAY + 7200}x60 stale"}, [down, "LearnErasureDeadlineNear"]),
        (dies | {DEADLINE: f"{4 * DAY}x60 stale", NEXT_PRUNE: f"{DAY}x60 stale"}, [down]),
        # The erasure had completed, and the policy had been deleted, before it went.
        (dies | {DEADLINE: "60x30 stale", NEXT_PRUNE: "60x30 stale"}, [down]),
    ]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    expected = [(series, {firing: [f'{{alertname="{name}"}}' for name in names]}) for series, names in cases]
    promtool_test(tmp_path, rules, expected)
    alerts = {rule["alert"] for rule in rules["groups"][0]["rules"] if "alert" in rule}
    assert alerts == {name for _, names in cases for name in names}
    assert len(of_kind(chart, "ServiceMonitor")) == 1


def test_every_query_of_the_dashboard_finds_data_in_what_the_controller_exposes(dashboard, busy, tmp_path):
    lines = [line.rsplit(" ", 1) for line in page(busy).splitlines() if not line.startswith("#")]
    series = {name: f"{float(value):f}x300" for name, value in lines}
    queries = {f"count({query}) > bool 0": ["{}"] for query, _ in queries_of(dashboard)}
    promtool_test(tmp_path, {"groups": []}, [(series, queries)])


def test_the_dashboard_and_the_alerts_name_only_metrics_and_labels_that_exist(dashboard, rules, busy):
    exposed = {sample.name: set(sample.labels) for sample in samples(busy)}
    every_rule = rules["groups"][0]["rules"]
    exposed |= {rule["record"]: set() for rule in every_rule if "record" in rule}
    for query, text in [*queries_of(dashboard), *((rule["expr"], str(rule.get("annotations"))) for rule in every_rule)]:
        names = re.findall(r"learnpolicy[_:][\w:]+", query)
        assert names and set(names) <= exposed.keys(), query
        grouped = " ".join(re.findall(r"\b(?:by|on|without|ignoring) \((.*?)\)", query))
        used = re.findall(r"\w+", grouped) + re.findall(r"(\w+)[=!][=~]?\"", query)
        used += re.findall(r"{{ ?(?:\$labels\.)?(\w+)", text)
        assert set(used) <= {"__name__"}.union(*(exposed[name] for name in names)), query


def test_the_manual_lists_every_metric_and_alert(rules, busy):
    names = {sample.name for sample in samples(busy) if not sample.name.endswith("_created")}
    names |= {rule["alert"] for rule in rules["groups"][0]["rules"] if "alert" in rule}
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []
