"""Records each legal hold and its lifting, since the policy may be deleted before any Job has seen either."""

from datetime import datetime

from learnpolicy_operator.api.policy import ClusterLearnPolicySpec
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.mirrors.records import HoldRecord, HoldRecords

MAX_HOLDS = 1000
"""For one namespace's LearnPolicies, of which a tenant can make any number."""


def place(records: HoldRecords, policy: StoredPolicy, now: datetime) -> bool:
    """False if there is no room to record it."""
    record = HoldRecord(policy=policy.key, workload=policy.target, since=now.replace(microsecond=0))
    if isinstance(policy.spec, ClusterLearnPolicySpec):
        record.selector, record.namespace_selector = policy.spec.selector, policy.spec.namespace_selector
    if known := records.named(record.name):
        record.since = known.since
    elif policy.namespace and records.size(policy.namespace) >= MAX_HOLDS:
        return False
    records.write(record)
    return True


def lift(records: HoldRecords, locations: Locations, policy: str) -> None:
    for record in records.group(policy):
        records.discard(record)
    for each in (each for each in locations.naming(policy) if policy in each.holds):
        with locations.editing(each.spec) as status:
            next(hold for hold in status.holds if hold.policy == policy).lifted = True


def remember(records: HoldRecords, locations: Locations, policy: StoredPolicy, now: datetime) -> None:
    if policy.spec.legal_hold:
        place(records, policy, now)
    elif policy.spec.legal_hold is False:
        lift(records, locations, policy.key)
