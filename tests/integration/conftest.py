"""Fixtures that run podwake against the real servers."""

from contextlib import ExitStack

import pytest

from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.installation import Installation
from tests.support.proxy import Proxy


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    """A module's own cluster, made with the options in its `CLUSTER`, if it has that."""
    options = getattr(request.module, "CLUSTER", {})
    with Cluster(tmp_path_factory.mktemp("cluster"), **options) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(cluster, tmp_path_factory):
    with Proxy(cluster, tmp_path_factory.mktemp("proxy")) as running:
        yield running


@pytest.fixture
def api(cluster):
    """A client in a namespace of the test's own."""
    return Api(cluster).fresh_namespace()


def _installer(kafka, postgres, cluster, tmp_path_factory):
    with ExitStack() as stack:

        def install(cluster=cluster, **settings):
            directory = tmp_path_factory.mktemp("podwake")
            return stack.enter_context(
                Installation(kafka, postgres, cluster, directory, **settings)
            )

        yield install


@pytest.fixture
def install(kafka, postgres, cluster, tmp_path_factory):
    """Makes a migrated `Installation` with the given settings, for this test."""
    yield from _installer(kafka, postgres, cluster, tmp_path_factory)


@pytest.fixture(scope="module")
def install_for_module(kafka, postgres, cluster, tmp_path_factory):
    yield from _installer(kafka, postgres, cluster, tmp_path_factory)
