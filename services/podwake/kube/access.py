"""The calls with which a service starts: which cluster this is."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from podwake.errors import ApiError, PodwakeError
from podwake.kinds.paths import path
from podwake.kube.client import Client

log = structlog.get_logger()

T = TypeVar("T")


async def retry_on_throttling(call: Callable[[], Awaitable[T]]) -> T:
    """Wait out each 429. Other failures at the start suggest a wrong setting, and so end it."""
    while True:
        try:
            return await call()
        except ApiError as error:
            if error.status != 429:
                raise
            log.warning("waiting for the API server to stop throttling", error=str(error))
            await asyncio.sleep(error.retry_after or 1)


async def cluster_uid(api: Client) -> str:
    namespace = await retry_on_throttling(lambda: api.get(path("Namespace", "", "kube-system")))
    return str(namespace["metadata"]["uid"])


def same_cluster(ours: str, logged: str) -> None:
    if ours != logged:
        raise PodwakeError(
            "the topics belong to another cluster: switch the kubeconfig's context, "
            "or give this cluster a PODWAKE_TOPIC_PREFIX and a database of its own"
        )
