"""Fixtures for the real servers. One that cannot be started fails the test; nothing is skipped.

Kafka and Postgres are those named by PODWAKE_TEST_KAFKA and PODWAKE_TEST_POSTGRES, else
containers where a Docker engine answers, else the sandbox's local servers.
"""

import os
import uuid
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg
import pytest

from podwake.sandbox.stack import Stack
from tests.support import servers_busybox, servers_docker
from tests.support.cluster import Cluster


def fresh_database(postgres):
    """Create an empty database on the server at the URL `postgres`, and return its URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(postgres)._replace(path=f"/{name}").geturl()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The bootstrap address of a shared broker. Keep tests apart with a topic prefix."""
    if given := os.environ.get("PODWAKE_TEST_KAFKA"):
        yield given
    elif servers_docker.engine_answers():
        yield from servers_docker.kafka()
    else:
        with Stack(tmp_path_factory.mktemp("kafka"), postgres=False) as stack:
            yield stack.kafka


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The administrator's URL of a shared server. Keep tests apart with `fresh_database`."""
    if given := os.environ.get("PODWAKE_TEST_POSTGRES"):
        yield given
    elif servers_docker.engine_answers():
        yield from servers_docker.postgres()
    else:
        directory = tmp_path_factory.mktemp("postgres")
        with Stack(directory, kafka=False, postgres_settings={"fsync": "off"}) as stack:
            yield stack.database_url


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    """A shared cluster with no controllers. Keep tests apart with a namespace."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def new_cluster(tmp_path_factory):
    """A function that starts a `Cluster` with the given options, for this test alone."""
    with ExitStack() as clusters:
        yield lambda **options: clusters.enter_context(
            Cluster(tmp_path_factory.mktemp("cluster"), **options)
        )


@pytest.fixture(scope="session")
def busybox():
    """The path of a statically linked busybox, for `images.busybox`."""
    return servers_busybox.static_busybox()
