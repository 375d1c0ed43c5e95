"""Reads what tells how the flush fares: the pods' reports and the backlogs. It opens no other store."""

from learnpolicy.retention import Limits
from learnpolicy_operator.backends.protocols import OutOfReach
from learnpolicy_operator.backends.registry import backlog_stores
from learnpolicy_operator.job import reports
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def read_status(orders: Orders, outcome: Outcome) -> None:
    assert orders.dry_run
    with outcome.attempt("prune", "The pods' reports"):
        reports.collect(orders, outcome)
    for store in backlog_stores(orders):
        if isinstance(store, OutOfReach):
            outcome.out_of_reach(store.what)
            continue
        with outcome.attempt("prune", store.address.label):
            outcome.count_waiting(store.prune(Limits(), now=orders.now, dry_run=True), orders.now)
