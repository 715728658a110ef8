"""On Kubernetes, holds a new ingest back until every reader of the log has been replaced.

A reader exits when it meets a record of a newer schema, and Helm updates all StatefulSets at once.
So ingest's pods run this in their init container. A StatefulSet replaces one pod at a time, and its
other pod keeps the log fresh meanwhile. If no other does, this one starts at once: readers become
ready only on a fresh log, so their rollout could never finish.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog

from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube.client import Client
from podwake.runtime.supervise import retry_on_outage
from podwake.settings import Settings

_OURS = {"labelSelector": "app.kubernetes.io/name=podwake"}
_COMPONENT = "app.kubernetes.io/component"
_CHECK_EVERY = 2.0


def awaited(pods: Sequence[Json], own_name: str) -> list[str]:
    """The names of the pods that must be replaced before the ingest in `own_name` starts."""
    live = {
        pod["metadata"]["name"]: pod
        for pod in pods
        if "deletionTimestamp" not in pod["metadata"]
        and pod["status"].get("phase") not in ("Succeeded", "Failed")
        and _image(pod)
    }
    own = live.pop(own_name, None)
    ingests = {
        n for n, pod in live.items() if pod["metadata"]["labels"].get(_COMPONENT) == "ingest"
    }
    if own is None or not any(_is_ready(live[name]) for name in ingests):
        return []
    return sorted(name for name in live.keys() - ingests if _image(live[name]) != _image(own))


def _image(pod: Json) -> str | None:
    return next((c["image"] for c in pod["spec"]["containers"] if c["name"] == "podwake"), None)


def _is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", ())
    return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)


async def wait(settings: Settings, own_name: str) -> None:
    async with Client(settings.kubeconfig or None, settings.context or None) as api:
        list_pods = partial(api.get, path("Pod", settings.own_namespace), _OURS)
        logged: list[str] = []
        while names := awaited((await retry_on_outage(list_pods))["items"], own_name):
            if names != logged:
                structlog.get_logger().info("waiting for pods to get this image", pods=names)
                logged = names
            await asyncio.sleep(_CHECK_EVERY)
