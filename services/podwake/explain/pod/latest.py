"""The latest pods to go, each with its cause."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct

from podwake.explain.answer import (
    Answer,
    Coverage,
    NoRecord,
    ObjectSummary,
    QueryContext,
    coverage,
    summary,
)
from podwake.explain.pod.why import PodAnswer, explain_pod
from podwake.explain.request import Request
from podwake.kinds.pod import Pod
from podwake.model.past import Where


class DeletedPod(Struct):
    pod: ObjectSummary
    why: PodAnswer


class DeletedPodList(Answer, kw_only=True):
    pods: list[DeletedPod]
    coverage: Coverage


class LatestDeleted(Request[DeletedPodList]):
    """The pods that were deleted last, the latest first."""

    limit: Annotated[int, Meta(ge=1, le=100)] = 6


def latest_deleted(context: QueryContext, request: LatestDeleted) -> DeletedPodList:
    covered = coverage(context)
    pods = []
    for known in context.past.last_deleted(Where(Pod), request.limit):
        with suppress(NoRecord):  # Pruning removes its versions before its row in `objects`.
            pods.append(DeletedPod(summary(known), explain_pod(context, known.uid)))
    return DeletedPodList(cluster=context.cluster, pods=pods, coverage=covered)
