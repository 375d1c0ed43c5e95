"""A real cluster, with the operator built from the working tree. docs/development.md describes the fixtures."""

import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from hack import images as builder
from hack.cluster.lifetime import use_cluster
from hack.shell import locked
from hack.system import obstacle
from tests.support.namespace import Namespace, describe
from tests.support.release import Release
from tests.support.services import minio_in_cluster, model_in_cluster
from tests.support.tools import tool

NAMESPACES = pytest.StashKey[list[Namespace]]()


def undisturbed(cluster):
    """Session fixtures start outside any test's turn, perhaps while another worker has the API server down."""
    return locked(cluster.directory / "tests.lock", shared=True)


@pytest.fixture(scope="session")
def cluster():
    if reason := obstacle():
        pytest.skip(f"NO END-TO-END TEST RAN: {reason}")
    tool("kubectl")
    with use_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def images(cluster):
    operator = Release.installed_image(cluster) if keeps_operator() else builder.operator()
    built = SimpleNamespace(operator=operator, agent=builder.agent(), busybox=builder.busybox())
    for image in vars(built).values():
        cluster.load(image)
    return built


@pytest.fixture(scope="session")
def operator(cluster, images):
    release = Release(cluster, images.operator)
    if not keeps_operator():
        with undisturbed(cluster):
            release.ensure()
    return release


@pytest.fixture(scope="session")
def s3(cluster):
    with ExitStack() as stack:
        with undisturbed(cluster):
            server = stack.enter_context(minio_in_cluster(cluster))
        yield server


@pytest.fixture(scope="session")
def model(cluster):
    with undisturbed(cluster):
        return model_in_cluster(cluster)


@pytest.fixture(autouse=True)
def turn(request, cluster):
    """Tests share the cluster, except for the disruptive ones, which have it to themselves."""
    alone = request.node.get_closest_marker("disruptive")
    with locked(cluster.directory / "tests.lock", shared=not alone):
        yield


@pytest.fixture
def namespaces(request, cluster, images, model, operator):
    made = request.node.stash.setdefault(NAMESPACES, [])

    def make(labels=None, prefix="test"):
        made.append(Namespace(cluster, labels, prefix))
        return made[-1]

    yield make
    if not os.environ.get("E2E_KEEP_NAMESPACES"):
        for namespace in made:
            namespace.remove()


@pytest.fixture
def ns(namespaces):
    return namespaces()


def keeps_operator() -> bool:
    return bool(os.environ.get("E2E_KEEP_OPERATOR"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and (made := item.stash.get(NAMESPACES, [])):
        for name in [*(namespace.name for namespace in made), Release.namespace]:
            report.sections.append((f"namespace {name}", describe(made[0].cluster, name)))
    return report
