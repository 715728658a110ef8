"""The sandbox's cluster, with an audit log and some users who have no rights of their own."""

import copy
import json
import subprocess

from podwake.sandbox import cluster
from podwake.sandbox.process import Process, free_port
from tests.support import audit
from tests.support.tools import tool

TWINS = tuple(twin for twins in cluster.TWINS_OF.values() for twin in twins)
"""Every built-in controller that podwake replaces."""


class Cluster(cluster.Cluster):
    def __init__(
        self, data_dir, *, audited=True, api_flags=(), users=("podwake", "alice", "bob"), **options
    ):
        self.audit_log = data_dir.absolute() / "audit.log"
        policy = self.audit_log.with_name("audit-policy.json")
        if audited:
            api_flags = (
                f"--audit-policy-file={policy}",
                f"--audit-log-path={self.audit_log}",
                "--audit-log-maxsize=100000",  # MB: rotating would hide requests from `requests`.
                *api_flags,
            )
        super().__init__(data_dir, api_flags=api_flags, users=users, **options)
        policy.write_text(json.dumps(audit.POLICY))

    def controller_manager(self, controllers=TWINS, flags=()):
        return super().controller_manager(controllers, flags)

    def add_api_server(self, data_dir, *flags):
        """Before the start: a second, unaudited server. Returns the cluster as seen through it."""
        second = copy.copy(self)
        second.port, second.data_dir = free_port(), data_dir
        second.url = f"https://127.0.0.1:{second.port}"
        data_dir.mkdir()
        kept = [flag for flag in self.api.command if not str(flag).startswith("--audit")]
        command = [*kept, f"--secure-port={second.port}", *flags]
        server = Process("second API server", command, data_dir / "log", ready=second._api_is_ready)
        server.stop = server.kill
        self.servers.insert(2, server)
        return second

    def compact(self, revision):
        """Have etcd forget its history before that revision."""
        command = [tool("etcdctl"), f"--endpoints={self.etcd_url}", "compact", str(revision)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 or "has been compacted" in done.stderr, done.stderr

    def requests(self, user=None):
        """The audit log so far. A request enters it just after its reply has left."""
        return [entry for entry in audit.read(self.audit_log) if user in (None, entry.user)]
