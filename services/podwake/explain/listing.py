"""What the cluster held at some time."""

from datetime import datetime

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Coverage, QueryContext, coverage, moment
from podwake.explain.drain import budget
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow
from podwake.kinds.workload import Workload
from podwake.model.past import FOREVER, Where
from podwake.model.selectors import Selector


class Listing(Struct):
    kind: str
    at: datetime
    items: list[Object]
    more: bool
    """Whether the limit cut it short."""
    coverage: Coverage

    def rows(self) -> list[dict[str, str]]:
        now = self.at.timestamp()
        return [
            ({"namespace": item.namespace} if item.namespace else {})
            | {"name": item.name, **_columns(item), "age": format.span(now - item.created_at)}
            for item in self.items
        ]


def listing(
    context: QueryContext,
    kind: type[Object],
    where: Where[Object],
    selector: Selector,
    at: float | None,
    limit: int,
) -> Listing:
    """A limit of 0 is none."""
    covered = coverage(context, at, at)
    items = context.past.states(where, at or FOREVER, limit + 1 if limit else None, [selector])
    more = 0 < limit < len(items)
    return Listing(kind.kind, moment(at or context.now), items[: limit or None], more, covered)


def _columns(item: Object) -> dict[str, str]:
    match item:
        case Pod():
            restarts = str(item.restarts)
            return {"status": format.pod_state(item), "restarts": restarts, "node": item.node}
        case Node():
            taints = ",".join(f"{taint.key}:{taint.effect}" for taint in item.taints)
            status = format.node_state(item)
            return {"status": status, "taints": taints, "version": item.kubelet_version}
        case Budget():
            healthy = f"{item.current_healthy}/{item.expected_pods}"
            allowed = str(item.disruptions_allowed)
            return {"budget": budget.spec(item), "healthy": healthy, "allowed": allowed}
        case Workload():
            ready = f"{item.ready_replicas}/{item.replicas}"
            return {"ready": ready, "current": str(item.status_replicas), "revision": item.rollout}
        case Workflow():
            return {"status": item.phase, "nodes": str(item.node_count)}
    assert isinstance(item, Event)
    subject = f"{item.subject_kind.lower()}/{item.subject_name}"
    return {"reason": item.reason, "object": subject, "count": str(item.count)}
