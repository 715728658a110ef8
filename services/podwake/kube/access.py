"""Which cluster this is."""

from podwake.errors import PodwakeError
from podwake.kinds.paths import path
from podwake.kube.client import Client


async def cluster_uid(api: Client) -> str:
    return str((await api.get(path("Namespace", "", "kube-system")))["metadata"]["uid"])


def same_cluster(ours: str, logged: str) -> None:
    if ours != logged:
        raise PodwakeError(
            "the topics belong to another cluster: switch the kubeconfig's context, "
            "or give this cluster a PODWAKE_TOPIC_PREFIX and a database of its own"
        )
