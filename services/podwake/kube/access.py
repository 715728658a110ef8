"""Which cluster this is, and what these credentials may do in it."""

from collections.abc import Iterable

from podwake.errors import PodwakeError
from podwake.kinds.paths import RESOURCES, path
from podwake.kube.client import Client

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def cluster_uid(api: Client) -> str:
    return str((await api.get(path("Namespace", "", "kube-system")))["metadata"]["uid"])


def same_cluster(ours: str, logged: str) -> None:
    if ours != logged:
        raise PodwakeError(
            "the topics belong to another cluster: switch the kubeconfig's context, "
            "or give this cluster a PODWAKE_TOPIC_PREFIX and a database of its own"
        )


async def require(api: Client, purpose: str, needs: Iterable[tuple[str, str]]) -> None:
    """Raise unless each verb is allowed on its `Kind` or `Kind/subresource` in all namespaces.

    QueryContext is itself a write, so only a service that is told to enforce does it.
    """
    lacking = []
    for verb, target in needs:
        kind, _, subresource = target.partition("/")
        api_version, plural = RESOURCES[kind]
        group = api_version.rpartition("/")[0]
        asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
        review = await api.post(_REVIEWS, {"spec": {"resourceAttributes": asked}})
        if not review["status"]["allowed"]:
            lacking.append(f"{verb} {plural}/{subresource}".rstrip("/"))
    if lacking:
        raise PodwakeError(
            f"{purpose} needs permission to {', '.join(lacking)}: "
            "bind its role from deploy/, or leave it observing"
        )
