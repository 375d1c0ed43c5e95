"""All that is known of the cluster, in parts. A function that reads one part takes that part."""

from typing import Any

from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.coverage.resolver import Resolver
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.mirrors.jobs import Jobs
from learnpolicy_operator.cluster.mirrors.requests import Requests
from learnpolicy_operator.cluster.mirrors.workloads import Workloads


class World:
    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.catalog = Catalog(installation)
        self.workloads = Workloads(self.catalog.policies)
        self.jobs = Jobs()
        self.requests = Requests()
        self.resolver = Resolver(self.catalog, self.workloads)

    @property
    def mirrors(self) -> list[Mirror[Any]]:
        workloads, requests = self.workloads, self.requests
        running: list[Mirror[Any]] = [*workloads.kinds.values(), workloads.claims, workloads.pods, self.jobs]
        return [*self.catalog.mirrors, *running, requests.erasures, requests.restores]

    @property
    def watched(self) -> list[Mirror[Any]]:
        """The mirrors that the controller watches.

        The command line fills only `mirrors`, since few users may list ClusterLearnErasures.
        """
        return [*self.mirrors, self.requests.cluster_erasures]

    def unreadable(self) -> list[str]:
        """The policies and workloads that exist and could not be parsed, each as namespace/Kind/name."""
        mirrors: list[Mirror[Any]] = [
            self.catalog.policies,
            self.catalog.cluster_policies,
            *self.workloads.kinds.values(),
        ]
        names = ((home, mirror.resource.kind, name) for mirror in mirrors for home, name in mirror.unreadable)
        return sorted("/".join(filter(None, name)) for name in names)
