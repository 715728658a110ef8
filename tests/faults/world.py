"""The servers and podwake processes into which faults are injected."""

import shutil
from contextlib import ExitStack

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.stack import Stack
from podwake.settings import CONTROLLERS
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy
from tests.support.relay import link_to_etcd
from tests.support.skew import SkewableInstallation

CONSUMERS = ("history", *CONTROLLERS)
PARTITIONS = 3


class World:
    """Three workers of each consumer and two ingests, enforcing everything.

    Users, kubelets and the judge go through a second API server, which faults leave alone. The
    first reaches etcd through `etcd_link`. Both have etcd compacted every ten seconds.
    """

    def __init__(self, directory):
        self._directory = directory
        self._exits = ExitStack()

    def __enter__(self):
        with self._exits as exits:
            directory = self._directory
            self.stack = exits.enter_context(Stack(directory / "stack"))
            flags = ["--etcd-compaction-interval=10s"]
            self.cluster = Cluster(directory / "cluster", scheduler=True, api_flags=flags)
            self._users = self.cluster.add_api_server(directory / "users", "--watch-cache=false")
            self.etcd_link = exits.enter_context(link_to_etcd(self.cluster))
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
