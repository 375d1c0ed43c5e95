import secrets

import pytest

from tests.stories import compliance, main, served
from tests.support.command import in_cluster


@pytest.mark.timeout(600)
def test_a_stock_agent_is_bounded_flushed_and_archived(ns, s3):
    main.tell(ns, s3, print)


@pytest.mark.timeout(600)
def test_a_stock_server_remembers_each_person_after_its_pod_is_killed(ns, s3):
    served.tell(ns, print)


@pytest.mark.timeout(600)
def test_a_cluster_policy_retains_holds_erases_and_restores(cluster, namespaces, s3):
    name = f"retention-{secrets.token_hex(3)}"
    page = compliance.tell(namespaces, name, s3, print, in_cluster(cluster, s3))
    assert f"cluster: {name}" in page
