"""The servers and podwake processes into which faults are injected."""

import json
import os
import re
import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import psutil

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import in_parallel
from podwake.sandbox.stack import Stack
from podwake.settings import CONTROLLERS
from tests.support import audit
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy
from tests.support.relay import EtcdLink
from tests.support.skew import SkewableInstallation
from tests.support.waiting import eventually

CONSUMERS = ("history", *CONTROLLERS)
PARTITIONS = 3
_AUDIT_POLICY = audit.POLICY | {
    "rules": [{"level": "Metadata", "users": ["podwake"], "verbs": ["create", "delete"]}]
}
_OUTAGE = re.compile("cannot use (Kafka|Postgres)|cannot reach the API server")


@contextmanager
def frozen(*pids):
    """Pause these processes and their children. To a client, the network has gone silent."""
    tree = [p for pid in pids for p in (psutil.Process(pid), *psutil.Process(pid).children(True))]

    def send(how):
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


class World:
    """Three workers of each consumer and two ingests, enforcing everything.

    With `combined`, two of those workers share the ingests' processes, and get records by handoff.

    Users, kubelets and the judge go through a second API server, which faults leave alone. The
    first reaches etcd through `etcd_link`. Both have etcd compacted every ten seconds. No server
    calls fsync, since a process that is killed loses nothing that it has written.
    """

    def __init__(self, directory, runtime, combined):
        self._directory, self.runtime, self._combined = directory, runtime, combined
        self._exits = ExitStack()

    def __enter__(self):
        with self._exits as exits:
            directory = self._directory
            self.stack = exits.enter_context(
                Stack(directory / "stack", postgres_settings={"fsync": "off"})
            )
            self._plan_cluster()
            self.etcd_link = exits.enter_context(EtcdLink(self.cluster))
            exits.enter_context(self.cluster)
            self.cluster.install_crds()
            self.api = Api(self._users)
            self.start_nodes()
            exits.callback(lambda: self._nodes.__exit__())
            self.proxy = exits.enter_context(Proxy(self.cluster, directory))
            self.podwake = SkewableInstallation(
                self.stack.kafka,
                self.stack.database_url,
                self.cluster,
                directory,
                kubeconfig=self.proxy.kubeconfig,
                enforce="all",
                partitions=PARTITIONS,
                stale_after="10s",
                twin_wait="3s",
                node_quarantine="1s",
            )
            exits.enter_context(self.podwake)
            beside, apart = (CONSUMERS, 1) if self._combined else ((), 3)
            self.ingests = [self.podwake.start("ingest", *beside) for _ in range(2)]
            self.workers = [self.podwake.start(*CONSUMERS) for _ in range(apart)]
            self.wait_until_started()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    @patch.dict(os.environ, GOGC="400")  # the servers then spend less on collecting garbage
    def _plan_cluster(self):
        directory, flags = self._directory, ["--etcd-compaction-interval=10s"]
        self.cluster = Cluster(directory / "cluster", api_flags=flags)
        self.cluster.etcd.command.append("--unsafe-no-fsync")
        self.cluster.audit_log.with_name("audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        flags = "--watch-cache=false", "--enable-priority-and-fairness=false"
        self._users = self.cluster.add_api_server(directory / "users", *flags)

    def wait_until_started(self):
        """A server must be up when a service starts, so no fault may come sooner.

        A process that finds one still recovering exits, and is replaced as a supervisor would do.
        """

        def started(process):
            running, output = process.poll() is None, process.output()
            whole = output.count("event=started") == len(process.services)
            if running:
                return whole
            assert not whole and _OUTAGE.search(output.splitlines()[-1]), output[-6000:]
            process.returncode = 0  # it is no crash
            self.replace(process)
            return False

        eventually(lambda: all(map(started, (*self.ingests, *self.workers))), timeout=180)

    def errors(self):
        """The errors that any process has logged, but for the records damaged on purpose."""
        lines = (line for one in self.podwake.workers for line in one.output().splitlines())
        return [x for x in lines if "level=error" in x and 'event="set a record aside' not in x]

    def replace(self, process):
        """Start a successor for a process that has ended."""
        group = self.ingests if process in self.ingests else self.workers
        group[group.index(process)] = self.podwake.start(*process.services)

    def back_up_etcd(self):
        shutil.rmtree(self._directory / "backup", ignore_errors=True)
        with frozen(self.cluster.etcd.pid):
            shutil.copytree(self.cluster.data_dir / "etcd", self._directory / "backup")

    def restore_etcd(self):
        """Restore etcd as the Kubernetes manual says: stop the control plane, then restart it."""
        self._nodes.__exit__()
        for server in reversed(self.cluster.servers):
            server.stop()
        shutil.rmtree(self.cluster.data_dir / "etcd")
        shutil.copytree(self._directory / "backup", self.cluster.data_dir / "etcd")
        etcd, *api_servers = self.cluster.servers
        etcd.start()
        in_parallel(*(server.start for server in api_servers))

    def start_nodes(self):
        kubeconfig = self._users.kubeconfig_for("kubelet")
        self._nodes = Nodes(kubeconfig, runtime=self.runtime, events=False).__enter__()
