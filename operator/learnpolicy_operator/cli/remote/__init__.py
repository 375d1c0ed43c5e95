"""Reads workloads' data and receipts through a cluster, with the caller's own rights.

    view = View.load(kube, namespace)                       # what the caller can know; None is every namespace
    plan = sources.everything(view)                         # or sources.of(view, key), for one workload
    for answer in readers.read(kube, plan, verb="audit"):   # one short-lived pod for each location
        ...

`audits.gather` does the last step for receipts, and gives one `Audit` for each workload.
"""
