"""The pods that are stuck now: failing, long unready, or Terminating past their grace period."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from podwake.explain import format, lookup
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage, moment
from podwake.explain.pod import live, stuck
from podwake.explain.pod.selection import WITH_PODS, pods_of
from podwake.explain.request import After, Limit, Request, namespaces, page
from podwake.kinds.pod import Pod
from podwake.model.past import Past, Where

_PATIENCE = 120
"""How long a pod may be unready with no error, or stay after its grace period."""


class StuckPods(Struct, kw_only=True):
    """The pods of one controller that are in the same state. Only the first one is examined."""

    namespace: str
    name: str
    """Of the pod that has been stuck for longest. So are `uid`, `node` and `since`."""
    uid: str
    node: str
    since: datetime
    owner_kind: str
    owner_name: str
    pods: int
    state: str
    cause: str
    summary: str
    """Continues the pod's name."""


class StuckList(Answer, kw_only=True):
    stuck: list[StuckPods]
    """The latest to get stuck first."""
    counts: dict[str, int]
    """The pods in each state, on every page. The commonest first."""
    after: str
    """The `after` of the next page's request. Empty on the last page."""
    coverage: Coverage


class ListStuck(Request[StuckList]):
    """The pods that are failing, or for two minutes unready or past their grace period."""

    name: str | None = None
    """KIND/NAME of a pod, of its controller or workload, or of a node."""
    namespace: str | None = None
    node: str | None = None
    limit: Limit = 20
    after: After = ""


def list_stuck(context: QueryContext, request: ListStuck) -> StuckList:
    past, covered = context.past, coverage(context)
    where = Where(Pod, namespaces(request.namespace))
    if request.name:
        where = pods_of(past, lookup.namesakes(context, WITH_PODS, request.name, request.namespace))
    if request.node:
        where = replace(where, nodes=[lookup.node_name(context, request.node, request.namespace)])
    # History that has stopped does not show that a pod stayed as it was.
    now = covered.fresh_at.timestamp() if covered.stale and covered.fresh_at else context.now
    pods = [pod for pod in past.unready_pods(where) if _is_stuck(pod, now)]
    groups: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: (_since(pod), pod.name)):
        groups[pod.owner_uid or pod.uid, format.pod_state(pod)].append(pod)
    latest_first = [*reversed(groups.values())]
    shown, after = page(lambda most: latest_first[:most], request.limit, request.after)
    return StuckList(
        cluster=context.cluster,
        stuck=[_explain(past, alike, now) for alike in shown],
        counts=dict(Counter(sorted(map(format.pod_state, pods))).most_common()),
        after=after,
        coverage=covered,
    )


def _since(pod: Pod) -> int:
    if pod.terminating:
        return pod.deletion_requested_at
    return max(pod.ready_at, pod.created_at)


def _is_stuck(pod: Pod, now: float) -> bool:
    if pod.terminating:
        return now - pod.deletion_at > _PATIENCE
    return bool(format.trouble(pod)) or now - _since(pod) > _PATIENCE


def _explain(past: Past, alike: list[Pod], now: float) -> StuckPods:
    pod = alike[0]
    if trouble := live.trouble(past, pod, now):
        cause, summary = str(trouble.mechanism), trouble.text
    else:
        held = "; and by ".join(stuck.holds_on_record(past, pod, now))
        cause, summary = "terminating", f"is held by {held}" if held else "is still Terminating"
    return StuckPods(
        namespace=pod.namespace,
        name=pod.name,
        uid=pod.uid,
        node=pod.node,
        since=moment(_since(pod)),
        owner_kind=pod.owner_kind,
        owner_name=pod.owner_name,
        pods=len(alike),
        state=format.pod_state(pod),
        cause=cause,
        summary=summary,
    )
