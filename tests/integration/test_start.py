"""What a user sees when something is wrong at the start: one line, with the cause and the fix."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import urllib3

from podwake.sandbox.process import free_port
from tests.support.servers import fresh_database
from tests.support.waiting import eventually

PASSWORD = "hunter2-very-secret"
STALL = re.compile(r"the API server .*\((504 Timeout|TimeoutError)\)")


@pytest.fixture(scope="module")
def podwake(install_for_module):
    return install_for_module()


def complaint(done):
    *logs, line = done.stderr.splitlines()
    assert done.returncode == 2 and line.startswith("podwake: "), done.stderr
    assert all("level=info" in entry for entry in logs), done.stderr
    assert PASSWORD not in done.stderr + done.stdout
    return line


def test_each_mistake_gets_one_clear_line(podwake, cluster, postgres, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    url = urlsplit(podwake.given["database_url"])
    wrong_password = url.geturl().replace(url.password, PASSWORD)
    config = cluster.kubeconfig_for("podwake").read_text()
    for name, text in {
        "down": config.replace(cluster.url, f"https://{nowhere}"),
        "revoked": config.replace(cluster.tokens["podwake"], PASSWORD),
        "broken": f"token: {PASSWORD}: [",
    }.items():
        (tmp_path / name).write_text(text)
    cases = [
        ("migrate", {"kafka": nowhere}, f"cannot use Kafka at {nowhere}"),
        ("migrate", {"kafka": ""}, "PODWAKE_KAFKA is not set"),
        ("migrate", {"kafka_sasl_pasword": PASSWORD}, 'property: "sasl.pasword"'),
        ("migrate", {"database_url": f"postgres://u:{PASSWORD}@{nowhere}/d"}, "Connection refused"),
        ("migrate", {"database_url": wrong_password}, "password authentication failed"),
        ("migrate", {"database_url": f"postgres://u:a@{PASSWORD}@{nowhere}/d"}, "as %40"),
        ("migrate", {"database_url": PASSWORD}, "is not a Postgres URL"),
        ("status", {"database_url": fresh_database(postgres)}, "run `podwake migrate`"),
        ("run ingest", {"topic_prefix": "never-made"}, "run `podwake migrate`"),
        ("run ingest", {"enforec": "all"}, "did you mean PODWAKE_ENFORCE?"),
        ("run replicas", {}, "did you mean replica?"),
        ("run ingest", {"kubeconfig": tmp_path / "none"}, "no kubeconfig at"),
        ("run ingest", {"kubeconfig": tmp_path / "broken"}, "cannot use the kubeconfig"),
        ("run ingest", {"kubeconfig": tmp_path / "down"}, "cannot reach the API server"),
        ("run ingest", {"kubeconfig": tmp_path / "revoked"}, "401 Unauthorized"),
        ("run ingest", {"kubeconfig": cluster.kubeconfig_for("bob")}, "grant the permission"),
        ("run replica", {"enforce": "all"}, "needs permission to create pods, patch pods"),
    ]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda case: podwake.cli(*case[0].split(), **case[1]), cases)
        for (_, _, wanted), done in zip(cases, results, strict=True):
            assert wanted in complaint(done)


def test_status_probes_and_a_second_cluster(podwake, new_cluster):
    assert podwake.cli("status").returncode == 1
    address = f"127.0.0.1:{free_port()}"
    worker = podwake.run("ingest", "replica", metrics_address=address, log_format="json")

    def replica():
        """Its lag rises for a moment whenever ingest reports progress."""
        if (done := podwake.cli("status", "-o", "json")).returncode:
            return done.stdout
        _, found = json.loads(done.stdout)["services"]
        return found["mode"], found["lag"], [*found["owners"].values()]

    def get(path):
        return urllib3.request("GET", f"http://{address}/{path}", timeout=60)

    eventually(replica, ("observing", 0, [2]), timeout=120)
    eventually(lambda: (get("healthz").status, get("readyz").status), (200, 200))
    owned = rb'podwake_partitions\{cluster="cluster-\w{8}",service="replica"\} 2.0'
    eventually(lambda: re.search(owned, get("metrics").data))
    assert worker.stop() == 0
    logged = [json.loads(line) for line in worker.output().splitlines()]
    # An API server that stalls for 3 s is rightly reported.
    usual = [entry for entry in logged if not STALL.search(entry.get("error", ""))]
    assert {entry["level"] for entry in usual} == {"info"}, logged
    assert "replica  stopped" in podwake.cli("status").stdout

    other = new_cluster().kubeconfig
    assert "topics belong to another" in complaint(podwake.cli("run", "ingest", kubeconfig=other))
    assert "belongs to another" in complaint(podwake.cli("run", "replica", kubeconfig=other))
