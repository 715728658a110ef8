"""`podwake kubeconfig`."""

import json
import os
import subprocess
import time

import pytest
import yaml

from podwake.kinds.times import parse
from podwake.kube import kubeconfig, route
from podwake.sandbox.tools import tool
from tests.support.compose import SCRIPTS, Compose
from tests.support.waiting import eventually

CLUSTER = {"api_flags": ["--service-account-max-token-expiration=24h"]}


@pytest.fixture
def file(tmp_path):
    return tmp_path / ".podwake" / "kube" / "config"


@pytest.fixture
def enrol(cluster, api, tmp_path):
    """Runs the command in a checkout, with a kubeconfig such as kind writes."""
    Compose(tmp_path)

    def enrol(*flags, user="admin", name="kind-dev", reply="y\n"):
        entry = {"server": cluster.url, "certificate-authority": str(cluster.certificate)}
        config = kubeconfig.of(entry, {"token": cluster.tokens[user]}, name)
        (tmp_path / "mine").write_text(json.dumps(config))
        command = [f"{SCRIPTS}/podwake", "kubeconfig", f"--own-namespace={api.namespace}", *flags]
        env = {"PATH": os.defpath, "KUBECONFIG": "mine"}
        options = {"capture_output": True, "text": True, "umask": 0o077}
        return subprocess.run(command, cwd=tmp_path, env=env, input=reply, **options)

    return enrol


def can(cluster, file, *what):
    """Ask with the written file, at the address by which this host reaches the server."""
    own = f"--kubeconfig={file}", f"--server={cluster.url}", f"--cache-dir={file.parent}/cache"
    asked = subprocess.run([tool("kubectl"), *own, "auth", "can-i", *what], capture_output=True)
    return asked.returncode == 0


def test_it_writes_a_file_that_observes_and_holds_nothing_of_the_users(enrol, cluster, file):
    told = enrol().stdout
    eventually(lambda: can(cluster, file, "watch", "pods", "-A"))
    assert not can(cluster, file, "delete", "pods") and not can(cluster, file, "get", "secrets")
    text = file.read_text()
    assert cluster.tokens["admin"] not in text and str(cluster.certificate) not in text
    modes = [path.stat().st_mode & 0o777 for path in (file, *file.parents[:2])]
    assert modes == [0o644, 0o755, 0o700]

    expires = parse(told.partition("expires at ")[2].partition(".")[0])
    assert expires <= time.time() + 86400 and "--lifetime forever" in told
    cluster.kubectl(*told.partition("To revoke it: kubectl")[2].split())
    eventually(lambda: not can(cluster, file, "watch", "pods", "-A"))


def test_it_says_what_it_will_create_and_asks_first(enrol, api, file):
    declined = enrol(reply="n\n")
    for name in "serviceaccount/podwake-compose", "clusterrole/podwake-observe", "binding/podwake":
        assert name in declined.stdout
    assert declined.returncode and not file.exists()
    assert api.get("ServiceAccount", "podwake-compose") is None


def test_containers_join_the_network_of_kind_until_the_cluster_changes(enrol, file, tmp_path):
    (tmp_path / ".env").write_text("PODWAKE_LOG_LEVEL=debug\n")
    enrol()
    entry = yaml.safe_load(file.read_text())["clusters"][0]["cluster"]
    assert entry["server"] == "https://dev-control-plane:6443"
    assert entry["tls-server-name"] == "127.0.0.1"
    network = Compose(tmp_path).read()["networks"]["cluster"]
    assert (network["name"], network["external"]) == ("kind", True)
    assert "loopback" in enrol(name="other").stdout
    assert (tmp_path / ".env").read_text() == "PODWAKE_LOG_LEVEL=debug\n"


def test_a_token_can_last_forever(enrol, cluster, file):
    key = f"--service-account-private-key-file={cluster.data_dir / 'tls.key'}"
    manager = cluster.controller_manager(["serviceaccount-token", "serviceaccount"], [key])
    manager.start()
    done = enrol("--lifetime=forever")
    manager.stop()
    assert "secret/podwake-compose" in done.stdout and "expires" not in done.stdout
    eventually(lambda: can(cluster, file, "list", "nodes"))


@pytest.mark.parametrize(
    ("flags", "user", "cause"),
    [
        ((), "bob", "administrator"),
        (["--own-namespace=absent"], "admin", '"absent" not found'),
        (["--lifetime=soon"], "admin", "--lifetime"),
    ],
)
def test_a_failure_is_one_line(enrol, file, flags, user, cause):
    (line,) = enrol("--yes", *flags, user=user).stderr.splitlines()
    assert cause in line and not file.exists()


@pytest.mark.parametrize(
    ("name", "server", "reached", "network"),
    [
        ("eks", "https://api.example.test", "https://api.example.test", ""),
        ("k3d-dev", "https://0.0.0.0:40000", "https://k3d-dev-server-0:6443", "k3d-dev"),
        ("minikube", "https://192.168.49.2:8443", "https://192.168.49.2:8443", "minikube"),
        ("desktop", "https://localhost:6443", "https://host.docker.internal:6443", ""),
        ("tunnel", "https://[::1]/k8s", "https://host.docker.internal/k8s", ""),
    ],
)
def test_the_route_from_a_container(name, server, reached, network):
    choice = kubeconfig.Choice(name, name, {"server": server}, {})
    assert route.from_container(choice) == route.Route(reached, network)
