"""Which cluster a history is of."""

from msgspec import Struct

from podwake.errors import OtherCluster


class Cluster(Struct, frozen=True):
    """The cluster that an answer is about."""

    uid: str
    """That of its kube-system namespace. Empty until a service has run against the database."""
    name: str = ""

    @classmethod
    def named(cls, uid: str, name: str | None) -> "Cluster":
        """Kubeconfigs call many clusters `default`, so without a name the UID supplies one."""
        return cls(uid, name or (uid and f"cluster-{uid[:8]}"))

    def must_be(self, uid: str) -> None:
        """Raise if both UIDs are known and differ."""
        if uid and self.uid and uid != self.uid:
            raise OtherCluster(
                f"this is the history of {self.name} (UID {self.uid}), but the kubeconfig's "
                f"context is another cluster (UID {uid}): pass the --context of {self.name}, "
                "or ask that other cluster's podwake"
            )
