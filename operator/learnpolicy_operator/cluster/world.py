"""All that is known of the cluster, in parts. A function that reads one part takes that part."""

from typing import Any

from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.coverage.resolver import Resolver
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.kube.owned import Owned
from learnpolicy_operator.cluster.mirrors.jobs import Jobs
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.mirrors.requests import Requests
from learnpolicy_operator.cluster.mirrors.standing import StandingPages
from learnpolicy_operator.cluster.mirrors.workloads import Workloads
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.workload import Key


class World:
    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.locations = Locations(installation.namespace)
        self.catalog = Catalog(installation, self.locations.namespace_labels)
        self.workloads = Workloads(self.catalog.policies)
        self.jobs = Jobs()
        self.requests = Requests()
        self.standing = StandingPages(installation.namespace)
        self.resolver = Resolver(self.catalog, self.workloads, self.locations)

    @property
    def mirrors(self) -> list[Mirror[Any]]:
        workloads, requests = self.workloads, self.requests
        running: list[Mirror[Any]] = [*workloads.kinds.values(), workloads.claims, workloads.pods, self.jobs]
        return [self.locations, *self.catalog.mirrors, *running, requests.erasures, requests.restores]

    @property
    def watched(self) -> list[Mirror[Any]]:
        """The mirrors that the controller watches.

        The command line fills only `mirrors`, since few users may list ClusterLearnErasures.
        """
        return [*self.mirrors, self.requests.cluster_erasures]

    @property
    def owned(self) -> list[Owned[Any]]:
        """What the controller writes, in the order in which it is saved."""
        return [self.catalog.holds, self.catalog.rollouts, self.locations, self.standing]

    def is_left(self, key: Key) -> bool:
        """Whether a workload is gone, and no LearnPolicy names it. Only its locations then stand for it."""
        return self.workloads.get(key) is None and not self.catalog.policies.group(key)

    def last_prunes(self, subject: Subject) -> list[LaunchedJob]:
        """The latest finished prune of each of a workload's volumes."""
        if not self.is_left(subject.key):
            return self.jobs.last_prunes(subject)
        volumes = self.locations.volumes_to_prune(subject)
        return list(filter(None, (self.locations.last_prune(subject, volume) for volume in volumes)))

    def unreadable(self) -> list[str]:
        """The policies and workloads that exist and could not be parsed, each as namespace/Kind/name."""
        mirrors: list[Mirror[Any]] = [
            self.catalog.policies,
            self.catalog.cluster_policies,
            *self.workloads.kinds.values(),
        ]
        names = ((home, mirror.resource.kind, name) for mirror in mirrors for home, name in mirror.unreadable)
        return sorted("/".join(filter(None, name)) for name in names)
