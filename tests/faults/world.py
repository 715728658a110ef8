"""The servers and podwake processes into which faults are injected."""

import copy
import shutil
from contextlib import ExitStack

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import Process, free_port
from podwake.sandbox.stack import Stack
from podwake.settings import CONTROLLERS
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.installation import Installation
from tests.support.proxy import Proxy

CONSUMERS = ("history", *CONTROLLERS)
PARTITIONS = 3


class World:
    """Three workers of each consumer and two ingests, enforcing everything.

    Users, kubelets and the judge go through a second API server, which faults leave alone. It has
    no watch cache and etcd is never compacted, so its watches can replay all that has happened.
    """

    def __init__(self, directory):
        self._directory = directory
        self._exits = ExitStack()

    def __enter__(self):
        with self._exits as exits:
            directory = self._directory
            self.stack = exits.enter_context(Stack(directory / "stack"))
            flags = ["--etcd-compaction-interval=0"]
            self.cluster = Cluster(directory / "cluster", scheduler=True, api_flags=flags)
            self._users = self._second_server()
            exits.enter_context(self.cluster)
            self.cluster.install_crds()
            self.api = Api(self._users)
            self.start_nodes()
            exits.callback(lambda: self._nodes.__exit__())
            self.proxy = exits.enter_context(Proxy(self.cluster, directory))
            self.podwake = Installation(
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
            self.ingests = [self.podwake.start("ingest") for _ in range(2)]
            self.workers = [self.podwake.start(*CONSUMERS) for _ in range(3)]
            self.wait_until_started()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def wait_until_started(self):
        """A server must be up when a service starts, so no fault may come sooner."""
        for process in (*self.ingests, *self.workers):
            process.wait_until_started()

    def replace(self, process):
        """Start a successor for a process that has ended."""
        group = self.ingests if process in self.ingests else self.workers
        group[group.index(process)] = self.podwake.start(*process.services)

    def back_up_etcd(self):
        shutil.rmtree(self._directory / "backup", ignore_errors=True)
        self.cluster.etcd.stop()
        shutil.copytree(self.cluster.data_dir / "etcd", self._directory / "backup")
        self.cluster.etcd.start()

    def restore_etcd(self):
        """Restore etcd as the Kubernetes manual says: stop the control plane, then restart it."""
        self._nodes.__exit__()
        for server in reversed(self.cluster.servers):
            server.stop()
        shutil.rmtree(self.cluster.data_dir / "etcd")
        shutil.copytree(self._directory / "backup", self.cluster.data_dir / "etcd")
        for server in self.cluster.servers:
            server.start()

    def start_nodes(self):
        self._nodes = Nodes(self._users.kubeconfig_for("kubelet")).__enter__()

    def _second_server(self):
        first, second = self.cluster, copy.copy(self.cluster)
        second.port = free_port()
        second.url = f"https://127.0.0.1:{second.port}"
        second.data_dir = self._directory / "users"
        second.data_dir.mkdir()
        kept = [flag for flag in first.api.command if not str(flag).startswith("--audit")]
        command = [*kept, f"--secure-port={second.port}", "--watch-cache=false"]
        server = Process(
            "second API server", command, second.data_dir / "log", ready=second._api_is_ready
        )
        server.stop = server.kill
        first.servers.insert(2, server)
        return second
