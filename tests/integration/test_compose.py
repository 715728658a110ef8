"""docker-compose.yml, as docker-compose reads it and as local processes. No container runs."""

import json
import re
import shutil
import socket
import subprocess

import pytest
import urllib3

from podwake.cli.run import SERVICES
from podwake.sandbox import jars
from tests.support.compose import SCRIPTS, Compose, instruction
from tests.support.installation import grant
from tests.support.tenants import get
from tests.support.waiting import eventually


@pytest.fixture
def compose(tmp_path):
    with Compose(tmp_path) as project:
        yield project


def test_only_the_console_is_published_and_only_on_loopback(compose):
    compose.read("--profile=sandbox")
    published = [(n, p["host_ip"]) for n, s in compose.services.items() for p in s.get("ports", ())]
    assert published == [("console", "127.0.0.1")]
    assert not any("container_name" in service for service in compose.services.values())


def test_what_stays_up_is_checked_and_restarted(compose):
    compose.read("--profile=sandbox")
    lasting = {
        name
        for name, service in compose.services.items()
        if "healthcheck" in service and service["restart"] == "unless-stopped"
    }
    assert lasting == {*SERVICES, "kafka", "postgres", "sandbox"}
    assert compose.services.keys() - lasting == {"secrets", "migrate"}


def test_images_are_pinned_and_podwake_is_not_root(compose):
    compose.read()
    assert "sandbox" not in compose.services
    assert compose.services["kafka"]["image"] == f"apache/kafka:{jars.VERSION}"
    for image in compose.services["postgres"]["image"], instruction("FROM"):
        assert re.match(r"\w+:\d+\.\d+", image)
    assert int(instruction("USER")) > 0
    for name in SERVICES:
        for volume in compose.services[name]["volumes"]:
            assert volume["type"] == "bind" or volume["target"] in instruction("RUN .*\n")


def test_secrets_are_generated_once_for_each_installation(tmp_path_factory):
    def generate(project):
        project.read()
        project.add("secrets")
        files = project.directory / "secrets"
        return {(files / name).read_text() for name in ("postgres", "console")}

    one, other = (Compose(tmp_path_factory.mktemp("compose")) for _ in range(2))
    first = generate(one)
    assert generate(one) == first
    assert len(first | generate(other)) == 4


@pytest.mark.parametrize(
    ("status", "body", "code"), [(200, "ok\n", 0), (503, "ingest: stale\n", 1)]
)
def test_the_health_check_passes_only_when_ready_and_prints_why_not(compose, status, body, code):
    _, *check = compose.read()["services"]["ingest"]["healthcheck"]["test"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [word.replace("9090", str(server.getsockname()[1])) for word in check]
        probe = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        connection, _ = server.accept()
        with connection, connection.makefile() as request:
            assert request.readline() == "GET /readyz?exclude=enforcing HTTP/1.0\n"
            request.readline()
            connection.sendall(f"HTTP/1.0 {status} Any\r\nServer: any\r\n\r\n{body}".encode())
    assert (probe.communicate()[0], probe.returncode) == (body, code)


def owners(compose):
    """By service, how many workers have partitions; None unless all is fresh."""
    status = compose.exec("history", "podwake", "status", "-o", "json")
    if status.returncode == 0:
        return {one["service"]: len(one["owners"]) for one in json.loads(status.stdout)["services"]}
    return None


def test_it_observes_a_cluster_and_scales_without_another_watch(compose, cluster, api, tmp_path):
    enrol = [f"{SCRIPTS}/podwake", "kubeconfig", "--yes", f"--server={cluster.url}"]
    subprocess.run([*enrol, f"--kubeconfig={cluster.kubeconfig}"], cwd=tmp_path, check=True)
    (tmp_path / ".env").write_text("PODWAKE_PARTITIONS=4\n")
    compose.read()
    api.workload("web", 2)
    compose.up(*SERVICES)
    single = {name: 1 for name in SERVICES if name != "console"}
    eventually(lambda: owners(compose), single, timeout=90)

    # The added workers go by another name, so that the audit log tells their requests apart.
    grant(cluster, user="alice")
    (tmp_path / "added").mkdir()
    shutil.copy(cluster.kubeconfig_for("alice"), tmp_path / "added" / "config")
    for name in "replica", "replica", "disruption", "history":
        compose.add(name, {"/kube": tmp_path / "added"})
    compose.add("ingest")
    compose.up(*SERVICES)
    scaled = single | {"replica": 3, "disruption": 2, "history": 2}
    eventually(lambda: owners(compose), scaled, timeout=90)

    first = cluster.requests("system:serviceaccount:default:podwake-compose")
    assert {request.verb for request in first} == {"get", "list", "watch"}
    assert {request.verb for request in cluster.requests("alice")} == {"get"}
    assert all(request.code != 403 for request in first)

    token = (tmp_path / "secrets" / "console").read_text().strip()
    page = f"http://127.0.0.1:{compose.port(8080)}/"
    assert urllib3.request("GET", page, retries=urllib3.Retry(8, backoff_factor=0.2)).status == 401
    assert get(page, token).status == 200


def test_the_sandbox_profile_needs_no_preparation_and_keeps_its_objects(compose):
    compose.read("--profile=sandbox", PODWAKE_ENFORCE="replica")
    compose.up("ingest", "replica")

    def kubectl(*args):
        return compose.exec("sandbox", "kubectl", *args).stdout

    available = "get", "deployment/web", "-o=jsonpath={.status.availableReplicas}"
    eventually(lambda: kubectl(*available), "4", timeout=90)
    makers = "get", "pods", "-o=jsonpath={.items[*].metadata.managedFields[*].manager}"
    assert "podwake" in kubectl(*makers, "--show-managed-fields").split()

    identity = "get", "namespace/kube-system", "deployment/web", "-o=jsonpath={..uid}"
    before, (sandbox,) = kubectl(*identity), compose.running["sandbox"]
    published = compose.directory / "sandbox" / "kubeconfig"
    second = compose.exec("sandbox", "podwake", "cluster", f"--data-dir={published.parent}")
    assert "another podwake has it" in second.stderr and published.exists()
    sandbox.stop()
    assert not published.exists()
    sandbox.start()
    eventually(published.exists, timeout=120)
    assert len(before.split()) == 2 and kubectl(*identity) == before
