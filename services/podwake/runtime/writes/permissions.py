"""Checks at the start that a controller which is told to enforce has the rights for it."""

from collections.abc import Iterable
from functools import partial

from podwake.errors import PodwakeError
from podwake.kinds.paths import RESOURCES
from podwake.kube.access import when_served
from podwake.kube.writable import WritableClient

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def require(api: WritableClient, purpose: str, needs: Iterable[tuple[str, str]]) -> None:
    """Raise unless each verb is allowed on its `Kind` or `Kind/subresource` in all namespaces.

    Asking is itself a write, so only a service that is told to enforce does it.
    """
    lacking = []
    for verb, target in needs:
        kind, _, subresource = target.partition("/")
        api_version, plural = RESOURCES[kind]
        group = api_version.rpartition("/")[0]
        asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
        body = {"spec": {"resourceAttributes": asked}}
        review = await when_served(api, partial(api.post, _REVIEWS, body))
        if not review["status"]["allowed"]:
            lacking.append(f"{verb} {plural}/{subresource}".rstrip("/"))
    if lacking:
        raise PodwakeError(
            f"{purpose} needs permission to {', '.join(lacking)}: "
            "bind its role from deploy/, or leave it observing"
        )
