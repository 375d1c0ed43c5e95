"""From a policy's identity to the pods."""

import pytest

from learnpolicy import policy
from learnpolicy_operator.cluster.injection import INSTALLER
from learnpolicy_operator.webhook.inject import POLICY_ANNOTATION
from tests.support.pods import METADATA, admitted


@pytest.mark.parametrize("kind", ["policy", "cluster_policy"])
def test_a_policy_with_only_an_identity_gets_the_library_injected(cluster, kind):
    cluster.deployment()
    getattr(cluster, kind)(identity={"jsonField": "user.id"})
    metadata = METADATA | {"labels": METADATA["labels"] | {"governed": "yes"}}
    pod = admitted(
        cluster, {"metadata": metadata, "spec": cluster.api.all("Deployment")[0]["spec"]["template"]["spec"]}
    )
    assert INSTALLER in [container["name"] for container in pod["spec"]["initContainers"]]
    assert policy.parse(pod["metadata"]["annotations"][POLICY_ANNOTATION].encode()).identity.json_field == "user.id"
