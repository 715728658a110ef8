"""Kafka and Postgres from their official images, through testcontainers."""

from contextlib import closing
from functools import cache

from podwake.sandbox.jars import VERSION
from podwake.sandbox.process import free_port


@cache
def engine_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def _publish(container, inner, outer):
    """On loopback only. `with_bind_ports` takes no address, and would listen on every interface."""
    container.ports[str(inner)] = ("127.0.0.1", outer)


def kafka():
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # The broker advertises its address, so the host's port must be known before it starts. It
    # reaches itself at that address too, hence the same port inside.
    port = free_port()
    container = DockerContainer(f"apache/kafka:{VERSION}").with_envs(
        KAFKA_NODE_ID="1",
        KAFKA_PROCESS_ROLES="broker,controller",
        KAFKA_CONTROLLER_QUORUM_VOTERS="1@localhost:9093",
        KAFKA_CONTROLLER_LISTENER_NAMES="CONTROLLER",
        KAFKA_LISTENERS=f"PLAINTEXT://:{port},CONTROLLER://localhost:9093",
        KAFKA_ADVERTISED_LISTENERS=f"PLAINTEXT://127.0.0.1:{port}",
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR="1",
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS="0",
    )
    _publish(container, port, port)
    with container.waiting_for(LogMessageWaitStrategy("Kafka Server started")):
        yield f"127.0.0.1:{port}"


def postgres():
    from testcontainers.community.postgres import PostgresContainer

    container = PostgresContainer("postgres:18", driver=None)
    _publish(container, 5432, free_port())
    with container.with_command("postgres -c fsync=off -c max_connections=300"):
        yield container.get_connection_url()
