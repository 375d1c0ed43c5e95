from datetime import UTC, datetime

from learnpolicy_operator.api.status import Setting
from learnpolicy_operator.cli.report.findings import LIMITS, Covered, Erasure, Findings, Hold, Uncovered
from learnpolicy_operator.cli.report.page import render

TEXT = '"><script>'


def test_names_from_users_stay_text():
    workload, texts = f"{TEXT}/Deployment/{TEXT}", [TEXT]
    limits = dict.fromkeys(LIMITS, Setting(value=9, source=f"ClusterLearnPolicy/{TEXT}"))
    counts = {"pods": 1, "injected_pods": 1, "last_prune": None, "oldest_days": 1}
    covered = Covered(
        workload=workload, limits=limits, bucket=TEXT, holds=texts, problems=texts, out_of_reach=texts, **counts
    )
    findings = Findings(
        cluster=TEXT,
        namespace=TEXT,
        time=datetime.now(UTC),
        covered=[covered],
        uncovered=[Uncovered(workload=workload, why=TEXT)],
        others=texts,
        holds=[Hold(policy=TEXT, policy_exists=True, workloads=[workload])],
        erasures=[Erasure(workload=workload, user_key="0", phase="Partial", entries=1, finished=None, message=TEXT)],
    )
    page = render(findings)
    assert "&lt;script&gt;" in page
    assert "<script" not in page
