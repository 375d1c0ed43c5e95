"""The erasures and restores in the cluster."""

from learnpolicy_operator.cluster.kube import client
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest


class Requests:
    def __init__(self) -> None:
        self.erasures = Mirror(client.ERASURES, StoredRequest.parse, lambda request: [request.target])
        self.restores = Mirror(client.RESTORES, StoredRequest.parse, lambda request: [request.target])
        self.cluster_erasures = Mirror(client.CLUSTER_ERASURES, StoredClusterErasure.parse)

    def of_kind(self, kind: str) -> Mirror[StoredRequest]:
        return self.erasures if kind == client.ERASURES.kind else self.restores
