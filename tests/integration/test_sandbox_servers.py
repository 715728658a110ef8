"""The local servers, and what makes them safe to start from a test or a terminal."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Timer
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from podwake.sandbox.process import Process, SandboxError, free_port, is_free
from podwake.sandbox.stack import Stack
from podwake.sandbox.tools import install_once, tool
from tests.support import tools
from tests.support.servers import fresh_database
from tests.support.waiting import eventually


def oldest_child(server):
    return min(psutil.Process(server.pid).children(), key=lambda child: child.create_time())


def test_a_stack_comes_back_with_its_data_and_addresses(tmp_path):
    extra = f"127.0.0.1:{free_port()}"
    properties = {
        "listeners": f"MORE://{extra}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MORE:PLAINTEXT",
    }
    with Stack(tmp_path, kafka_properties=properties) as first:
        admin = AdminClient({"bootstrap.servers": extra})
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        del admin
        straggler = oldest_child(first.database)
        straggler.suspend()
        first.database.kill()
        Timer(0.5, straggler.resume).start()
        first.database.start()
        with psycopg.connect(first.database_url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(first.database_url, password="wrong")
        with pytest.raises(SandboxError, match="another podwake has it"), Stack(tmp_path):
            pass
        for server in first.servers:
            sockets = psutil.Process(server.pid).net_connections()
            assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert is_free(urlsplit(first.database_url).port)

    with Stack(tmp_path), psycopg.connect(first.database_url) as connection:
        assert connection.execute("TABLE kept").fetchall() == [(7,)]
        admin = AdminClient({"bootstrap.servers": first.kafka})
        assert "kept" in admin.list_topics(timeout=30).topics


def test_a_failed_start_names_the_cause(tmp_path):
    stack = Stack(tmp_path, kafka=False, postgres_settings={"no_such_setting": "1"})
    with pytest.raises(SandboxError, match=r"Postgres exited: .*no_such_setting.*\.log$"), stack:
        pass


def test_fresh_databases_are_separate(postgres):
    for _ in range(2):
        with psycopg.connect(fresh_database(postgres)) as connection:
            assert connection.execute("SELECT to_regclass('mine')").fetchone() == (None,)
            connection.execute("CREATE TABLE mine ()")


def test_a_cluster_enforces_roles_audits_and_survives_restarts(new_cluster):
    cluster = new_cluster()
    cluster.install_crds()
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}}
    cluster.kubectl("create", "-f-", stdin=json.dumps(workflow | {"status": {"phase": "Running"}}))
    for server in cluster.api, cluster.etcd:
        server.stop()
    for server in cluster.etcd, cluster.api:
        server.start()

    as_alice = f"--kubeconfig={cluster.kubeconfig_for('alice')}"
    with pytest.raises(SandboxError, match="Forbidden"):
        cluster.kubectl("delete", "wf", "w", as_alice)
    assert "Running" in cluster.kubectl("get", "wf", "w")
    writes = [(r.verb, r.resource, r.name, r.code) for r in cluster.requests("alice") if r.is_write]
    assert writes == [("delete", "workflows", "w", 403)]

    cluster.controller_manager(["deployment"]).start()
    cluster.controller_manager().start()
    cluster.kubectl("create", "deployment", "web", "--image=any")
    cluster.kubectl("wait", "deployment/web", "--for=jsonpath={.status.replicas}=1")


def test_a_server_and_its_children_end_when_their_parent_is_killed(tmp_path):
    script = f"""
import pathlib, signal
from podwake.sandbox.process import Process
command = ["sh", "-c", "sleep 600 & echo $$ $! up; wait"]
server = Process("server", command, pathlib.Path({str(tmp_path / "log")!r}), ready="up")
server.start()
print(server.output(), flush=True)
signal.pause()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        family = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()[:2]]
        parent.kill()
    assert len(family) == 2
    eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_server_that_never_gets_ready_is_stopped(tmp_path):
    server = Process("mute", ["sleep", "600"], tmp_path / "log", ready="up")
    with pytest.raises(SandboxError, match="mute was not ready"):
        server.start(timeout=0.1)
    assert not server.running


def test_an_interrupted_install_is_redone_and_concurrent_ones_run_once(tmp_path):
    target, installs = tmp_path / "thing", []

    def broken(into, _advance):
        (into / "half").touch()
        raise OSError("cable cut")

    def slow(into, _advance):
        installs.append(list(into.iterdir()))
        time.sleep(0.1)

    with pytest.raises(SandboxError, match=r"could not install thing .*cable cut"):
        install_once("thing", target, broken)
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: install_once("thing", target, slow), range(3))) == {target}
    assert installs == [[]]


def test_a_tool_is_ready_to_run():
    version = subprocess.check_output([tool("kubectl"), "version", "--client"], text=True)
    assert "v1.34" in version


FILLS_THE_DISK = """
import sys
from pathlib import Path
from podwake.sandbox.process import Process
Process("Kafka", ["cp", "/dev/zero", sys.argv[1]], Path(sys.argv[1], "log"), ready="never").start()
"""


@pytest.mark.parametrize(
    ("megabytes", "arguments"),
    [(1, ["-m", "podwake", "stack", "--data-dir"]), (40, ["-c", FILLS_THE_DISK])],
    ids=["at-the-start", "later"],
)
def test_a_full_disk_is_named(tmp_path, megabytes, arguments):
    small_disk = ["--dev-bind", "/", "/", "--size", str(megabytes << 20), "--tmpfs", tmp_path]
    command = [tools.tool("bwrap"), *small_disk, sys.executable, *arguments, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert f"the disk that holds {tmp_path} is full" in done.stderr
