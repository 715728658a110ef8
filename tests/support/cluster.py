"""The sandbox's cluster, with an audit log and some users who have no rights of their own."""

import json

from podwake.sandbox import cluster
from tests.support import audit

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

    def requests(self, user=None):
        """The audit log so far. A request enters it just after its reply has left."""
        return [entry for entry in audit.read(self.audit_log) if user in (None, entry.user)]
