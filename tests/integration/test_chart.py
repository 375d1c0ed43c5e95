import json
import shutil
from typing import get_args

import pytest
import yaml

from hack.paths import ROOT
from hack.shell import CommandFailed, run
from learnpolicy_operator.api.policy import TargetRef
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from tests.support.chart import of_kind, rendered
from tests.support.release import CHART

FIRST_RELEASE = "0a642ae"
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
SWITCHED_ON = [
    f"{name}.enabled=true" for name, block in VALUES.items() if isinstance(block, dict) and "enabled" in block
]


def test_rendering_is_repeatable_and_holds_no_certificate():
    documents = rendered()
    assert documents == rendered()
    assert of_kind(documents, "Secret") == []
    assert "caBundle" not in str(of_kind(documents, "MutatingWebhookConfiguration"))
    crds = of_kind(documents, "CustomResourceDefinition")
    assert [crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds] == ["keep"] * 6


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("jobs.maxConcurent=1", "maxConcurent"),
        ("webhook.replicas=0", "replicas"),
        ("webhook.port=443", "port"),
        ("webhook.port=8080", "must differ"),
        ("image.repository=", "none is published"),
    ],
)
def test_bad_values_are_refused(setting, words):
    with pytest.raises(CommandFailed, match=rf"(?s)Error:.*{words}"):
        rendered(setting)


def test_the_webhook_listens_where_its_values_say_and_can_roll_on_the_hosts_network():
    documents = rendered("webhook.port=10260", "webhook.metricsPort=10261", "webhook.hostNetwork=true")
    controller, webhook = (each["spec"] for each in of_kind(documents, "Deployment"))
    for spec, ports, on_host in ((controller, [8080], None), (webhook, [10261, 10260], True)):
        (container,) = spec["template"]["spec"]["containers"]
        told = json.loads(container["env"][0]["value"])
        assert [port["containerPort"] for port in container["ports"]] == ports
        assert [told["healthPort"], told["webhookPort"]][: len(ports)] == ports
        assert spec["template"]["spec"].get("hostNetwork") is on_host
    assert webhook["strategy"]["rollingUpdate"]["maxSurge"] == 0


def test_placement_labels_and_annotations_reach_the_pods_and_leave_their_selectors_alone():
    documents = rendered(
        *("podLabels.team=a", r"podLabels.app\.kubernetes\.io/name=other", "podAnnotations.note=b"),
        *("affinity.nodeAffinity.x=y", "topologySpreadConstraints[0].topologyKey=zone"),
        *("webhook.annotations.note=c", "certificate.certManager=true"),
    )
    for spec in (each["spec"] for each in of_kind(documents, "Deployment")):
        metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
        assert metadata == {"labels": spec["selector"]["matchLabels"] | {"team": "a"}, "annotations": {"note": "b"}}
        assert pod["affinity"] == {"nodeAffinity": {"x": "y"}}
        assert pod["topologySpreadConstraints"] == [{"topologyKey": "zone", "labelSelector": spec["selector"]}]
    annotations = of_kind(documents, "MutatingWebhookConfiguration")[0]["metadata"]["annotations"]
    assert set(annotations) == {"admissions.enforcer/disabled", "cert-manager.io/inject-ca-from", "note"}


def test_every_kind_of_workload_is_in_the_crds_the_rbac_and_the_webhooks_condition():
    documents = rendered()
    assert set(get_args(TargetRef.model_fields["kind"].annotation)) == set(WORKLOAD_KINDS)
    (role,) = (each for each in of_kind(documents, "ClusterRole") if each["metadata"]["name"].endswith("controller"))
    verbs = {resource: rule["verbs"] for rule in role["rules"] for resource in rule["resources"]}
    condition = of_kind(documents, "MutatingWebhookConfiguration")[0]["webhooks"][0]["matchConditions"][0]
    for name, kind in WORKLOAD_KINDS.items():
        assert {"list", "watch", *["patch"] * kind.restarts} <= set(verbs[kind.resource.plural])
        assert repr({"Deployment": "ReplicaSet"}.get(name, name)) in condition["expression"]


def test_with_cert_manager_the_controller_leaves_the_certificate_alone():
    documents = rendered("certificate.certManager=true")
    assert "learnpolicy-webhook-tls" in [each["spec"]["secretName"] for each in of_kind(documents, "Certificate")]
    assert '"certificateSeconds":0' in str(of_kind(documents, "Deployment")[0])
    assert "mutatingwebhookconfigurations" not in str(of_kind(documents, "ClusterRole"))


@pytest.mark.parametrize("settings", [[], ["webhook.annotations.note=c", "webhook.hostNetwork=true", *SWITCHED_ON]])
def test_the_first_releases_values_render_what_todays_do(settings, tmp_path):
    """`helm upgrade --reuse-values` puts the earlier release's values in the place of the chart's defaults."""
    earlier = run("git", "show", f"{FIRST_RELEASE}:charts/learnpolicy/values.yaml", cwd=ROOT, check=False)
    if earlier.returncode:
        pytest.skip(f"this checkout does not have commit {FIRST_RELEASE}")
    chart = shutil.copytree(CHART, tmp_path / "learnpolicy")
    (chart / "values.yaml").write_text(earlier.stdout)
    assert rendered(*settings, chart=chart) == rendered(*settings)
