"""Creates a ClusterLearnErasure in a real cluster."""

from tests.support.namespace import API_VERSION, Namespace

KIND = "ClusterLearnErasure"


def cluster_erasure(name: str, user: str, namespaces: list[Namespace]) -> None:
    selector = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [ns.name for ns in namespaces]}
    spec = {"userId": user, "namespaceSelector": {"matchExpressions": [selector]}}
    namespaces[0].cluster.apply({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec})
