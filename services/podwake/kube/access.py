"""The calls with which a service starts: which cluster this is."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import structlog

from podwake.errors import ApiError, PodwakeError
from podwake.kinds.paths import path
from podwake.kube.client import Client
from podwake.kube.denials import confirm_denial

log = structlog.get_logger()

T = TypeVar("T")


async def when_served(api: Client, call: Callable[[], Awaitable[T]]) -> T:
    """Wait while the server throttles or starts. Other failures suggest a wrong setting."""
    while True:
        try:
            return await confirm_denial(api, call)
        except ApiError as error:
            if error.status != 429:
                raise
            log.warning("waiting for the API server", error=str(error))
            await asyncio.sleep(error.retry_after or 1)


async def cluster_uid(api: Client) -> str:
    namespace = await when_served(api, partial(api.get, path("Namespace", "", "kube-system")))
    return str(namespace["metadata"]["uid"])


def same_cluster(ours: str, logged: str) -> None:
    if ours != logged:
        raise PodwakeError(
            "the topics belong to another cluster: switch the kubeconfig's context, "
            "or give this cluster a PODWAKE_TOPIC_PREFIX and a database of its own"
        )
