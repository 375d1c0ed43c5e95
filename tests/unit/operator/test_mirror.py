from learnpolicy_operator.cluster.kube.client import NAMESPACES
from learnpolicy_operator.cluster.kube.mirror import Listing, Mirror


def body(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def mirror():
    return Mirror(NAMESPACES, lambda body: f"{body['metadata']['name']}{body['metadata']['resourceVersion']}")


def test_a_list_drops_what_was_deleted_in_a_gap_and_keeps_what_is_newer():
    known = mirror()
    known.put(body("deleted", 1))
    known.put(body("newer", 9))
    known.replace(Listing(5, {(None, "missed"): (4, "missed4")}))
    assert sorted(known) == ["missed4", "newer9"]


def test_a_late_event_or_list_brings_back_nothing():
    known = mirror()
    known.put(body("a", 7), deleted=True)
    known.put(body("a", 3))
    known.replace(Listing(5, {(None, "a"): (3, "a3")}))
    assert list(known) == []
