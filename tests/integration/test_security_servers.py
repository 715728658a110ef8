"""A user's own servers: two brokers behind TLS, SASL and ACLs, and Postgres behind TLS."""

import os
import shutil
import subprocess

import psycopg
import pytest
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization as pem

from podwake.log.topics import TOPICS
from podwake.sandbox.certificate import self_signed
from podwake.sandbox.kafka import Kafka
from podwake.sandbox.postgres import Postgres
from podwake.sandbox.process import free_port, in_parallel
from tests.support.compose import SCRIPTS
from tests.support.installation import Installation
from tests.support.waiting import eventually

PASSWORD, WRONG = "right-horse", "wrong-horse"
LOGINS = (
    "org.apache.kafka.common.security.plain.PlainLoginModule required "
    f'user_podwake="{PASSWORD}" user_guest="{PASSWORD}";'
)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def brokers(tmp_path_factory, pair):
    """The address for clients, and an administrator on the brokers' own listener."""
    key = pem.load_pem_private_key(pair[1].read_bytes(), None)
    keystore = pair[1].with_name("keystore.pem")
    pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    keystore.write_bytes(pkcs8 + pair[0].read_bytes())
    controller, addresses, nodes = free_port(), [], []
    for node in 1, 2:
        addresses.append(f"127.0.0.1:{free_port()}")
        properties = {
            "node.id": str(node),
            "listeners": f"SASL_SSL://{addresses[-1]}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(keystore),
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGINS,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "default.replication.factor": "2",
            "min.insync.replicas": "1",
        }
        directory = tmp_path_factory.mktemp("broker")
        nodes.append(Kafka(directory, free_port(), controller, properties))
        # Stands for formatting, which would give each broker a cluster of its own.
        (directory / "kafka").mkdir()
        identity = f"version=1\nnode.id={node}\ncluster.id={'a' * 21}Q\n"
        (directory / "kafka" / "meta.properties").write_text(identity)
    second = nodes[1]
    second.properties["process.roles"] = "broker"
    second.properties["listeners"] = f"PLAINTEXT://{second.bootstrap},SASL_SSL://{addresses[1]}"
    try:
        in_parallel(*(node.start for node in nodes))
        client = admin.AdminClient({"bootstrap.servers": nodes[0].bootstrap, "log_level": 0})
        allow_prefix(client, "podwake.")
        yield ",".join(addresses), client
    finally:
        for node in nodes:
            node.kill()


def allow_prefix(client, prefix):
    """Exactly what docs/operations.md asks for."""
    topic, group = admin.ResourceType.TOPIC, admin.ResourceType.GROUP
    needs = [(topic, "CREATE"), (topic, "READ"), (topic, "WRITE"), (group, "READ")]
    pattern, allow = admin.ResourcePatternType.PREFIXED, admin.AclPermissionType.ALLOW
    acls = [
        admin.AclBinding(kind, prefix, pattern, "User:podwake", "*", operation, allow)
        for kind, operation in needs
    ]
    for made in client.create_acls(acls).values():
        made.result()


@pytest.fixture(scope="module")
def database(tmp_path_factory, pair):
    """The URL of a server that refuses connections without TLS."""
    directory = tmp_path_factory.mktemp("postgres")
    server = Postgres(directory, free_port(), {"fsync": "off"})
    server.start()
    server.stop()
    data = directory / "postgres"
    for source, name in zip(pair, ("server.crt", "server.key"), strict=True):
        shutil.copy(source, data / name)
        os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
    (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    server.command.append("--ssl=on")
    server.start()
    yield server.url
    server.stop()


@pytest.fixture(scope="module")
def secure(brokers, database, pair):
    return {
        "kafka": brokers[0],
        "kafka_security_protocol": "SASL_SSL",
        "kafka_sasl_mechanism": "PLAIN",
        "kafka_sasl_username": "podwake",
        "kafka_sasl_password": PASSWORD,
        "kafka_ssl_ca_location": pair[0],
        "database_url": f"{database}?sslmode=verify-full&sslrootcert={pair[0]}",
        "topic_prefix": "podwake",
    }


def test_the_pipeline_runs_with_the_clusters_replication(
    secure, brokers, database, cluster, api, tmp_path
):
    podwake = Installation(None, database, cluster, tmp_path, enforce="replica")
    podwake.given |= secure
    podwake.migrate()

    def copies():
        """The broker that answers may have yet to learn of a topic."""
        known = brokers[1].list_topics(timeout=30).topics
        ours = [known.get(f"podwake.{topic}") for topic in TOPICS]
        return all(ours) and {len(p.replicas) for one in ours for p in one.partitions.values()}

    eventually(copies, {2})
    try:
        podwake.run("ingest", "history", "replica")
        owner = api.workload("web", 2)
        eventually(lambda: len(api.active(owner)), 2)
        eventually(lambda: len(podwake.sql("SELECT 1 FROM objects WHERE kind = 'Pod'")), 2)
        eventually(lambda: podwake.cli("status").returncode, 0)
    finally:
        for worker in podwake.workers:
            worker.stop()
    logged = podwake.workers[0].output()
    assert (
        PASSWORD not in logged
        and psycopg.conninfo.conninfo_to_dict(database)["password"] not in logged
    )


def test_each_mistake_gives_one_line_without_a_password(secure, database, tmp_path):
    stranger, _ = self_signed(tmp_path)
    password = psycopg.conninfo.conninfo_to_dict(database)["password"]
    url = secure["database_url"]
    mistakes = {
        "Invalid username or password": {"kafka_sasl_password": WRONG},
        "certificate verify failed": {"kafka_ssl_ca_location": stranger},
        "security settings": {"kafka_security_protocol": "PLAINTEXT"},
        "allow this user": {"kafka_sasl_username": "guest"},
        "sasl.pasword": {"kafka_sasl_pasword": WRONG},
        "password authentication failed": {"database_url": url.replace(password, WRONG)},
        "no encryption": {"database_url": f"{database}?sslmode=disable"},
        "SSL error": {"database_url": f"{database}?sslmode=verify-full&sslrootcert={stranger}"},
    }
    # Side by side, since librdkafka retries each until its timeout.
    attempts = {
        cause: subprocess.Popen(
            [f"{SCRIPTS}/podwake", "migrate"],
            env={f"PODWAKE_{key.upper()}": str(value) for key, value in (secure | slip).items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for cause, slip in mistakes.items()
    }
    told = {cause: attempt.communicate()[0] for cause, attempt in attempts.items()}
    print(*told.values())
    for cause, output in told.items():
        (line,) = output.splitlines()
        assert cause in line and attempts[cause].returncode == 2
        assert not any(secret in line for secret in (PASSWORD, WRONG, password))
