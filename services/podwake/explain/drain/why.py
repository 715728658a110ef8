"""Whether a drain would go through."""

from typing import Literal

from msgspec import Struct

from podwake.controllers.node_cleanup import rules
from podwake.errors import PodwakeError
from podwake.explain import format, lookup, parse
from podwake.explain.answer import (
    Explanation,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    open_findings,
)
from podwake.explain.drain import budget, eviction
from podwake.explain.drain.eviction import EVICTED, Prediction
from podwake.explain.pod import stuck
from podwake.explain.request import Request, Time, seconds
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.past import FOREVER, Where
from podwake.model.selectors import Selector

Verdict = Literal["clear", "paced", "waiting", "blocked"]

_SHOWN = 10
_OVERDUE = 60
_SPARE_NODES_TRIED = 100


class Eviction(Struct):
    """What the API would answer if this pod were the first to be evicted."""

    namespace: str
    name: str
    node: str
    status: int
    reason: str
    budgets: list[str]


class DrainAnswer(Explanation, kw_only=True):
    verdict: Verdict
    goes_through: bool
    waiting_helps: bool
    nodes: list[str]
    obstacles: list[budget.Obstacle]
    hangs: list[Fact]
    """Evictions that the API grants, but whose pods would never finish terminating."""
    evictions: list[Eviction]

    @property
    def label(self) -> str:
        return self.verdict

    def details(self) -> Sections:
        found = [("Would hang on", self.hangs)]
        for one in self.obstacles:
            held = "refuses" if one.refused else "holds back"
            lines = [f"{held} {format.listed(one.pods, _SHOWN)}", one.arithmetic, one.explanation]
            facts = [*map(Fact, lines)]
            facts += [
                Fact(f"used up by {p.name} on {p.node or 'no node'}: {p.state}", uid=p.uid)
                for p in one.unhealthy[:_SHOWN]
            ]
            if more := one.unhealthy[_SHOWN:]:
                facts.append(Fact(f"used up by {len(more)} more"))
            facts.append(Fact("waiting helps" if one.waiting_helps else "waiting will not help"))
            facts += [Fact(f"fix: {one.fix}")] if one.fix else []
            found.append((f"Budget {one.namespace}/{' and '.join(one.budgets)}", facts))
        return found


class WhyDrain(Request[DrainAnswer]):
    """Whether a drain would go through, of these nodes or of those that the selector matches."""

    nodes: list[str] = []
    selector: str | None = None
    at: Time | None = None


def why_drain(context: QueryContext, request: WhyDrain) -> DrainAnswer:
    typed = " ".join(request.nodes).replace(",", " ").split()
    names = [parse.target([name], (Node,), None).name for name in typed]
    selector = None if request.selector is None else parse.selector(request.selector)
    at = seconds(request.at)
    past, covered = context.past, coverage(context, at, at)
    when, now = FOREVER if at is None else at, at or context.now
    nodes = {node.name: node for node in _nodes(context, names, selector, when)}
    present = eviction.pods_on(past, nodes, when)
    pods = [pod for pod in present if not eviction.skipped_by_drain(pod)]
    predictions = eviction.predict_all(past, pods, when)
    groups = eviction.held_back(predictions)
    room = not groups or _room(context, nodes, when)
    obstacles = budget.obstacles(past, groups, room, now)
    obstacles.sort(key=lambda one: (one.waiting_helps, not one.refused))
    hangs = _hangs(pods, nodes, now)
    verdict: Verdict = "paced" if obstacles else "clear"
    if hangs or not all(one.waiting_helps for one in obstacles):
        verdict = "blocked"
    elif any(one.refused for one in obstacles):
        verdict = "waiting"
    evidence = _notes(present, predictions)
    if at is None:
        evidence += open_findings(context, {b.uid for one in predictions for b in one.budgets})
    return DrainAnswer(
        cluster=context.cluster,
        conclusion=f"A drain of {format.listed([*nodes])} {_outcome(verdict, obstacles, hangs)}.",
        confidence="unknown" if covered.stale or covered.gaps else "inferred",
        evidence=evidence,
        coverage=covered,
        verdict=verdict,
        goes_through=verdict in ("clear", "paced"),
        waiting_helps=verdict in ("paced", "waiting"),
        nodes=[*nodes],
        obstacles=obstacles,
        hangs=hangs,
        evictions=[
            Eviction(p.namespace, p.name, p.node, status, reason, [b.name for b in budgets])
            for p, budgets, status, reason, _ in predictions
        ],
    )


def _nodes(
    context: QueryContext, names: list[str], selector: Selector | None, at: float
) -> list[Node]:
    if bool(names) == (selector is not None):
        raise PodwakeError("give either the names of nodes or a selector, with -l")
    if selector is not None:
        if found := context.past.states(Where(Node), at, selectors=[selector]):
            return found
        raise NoRecord(f"no node matches {selectors.render(selector)}")
    found = context.past.states(Where(Node, names=names), at)
    for name in set(names) - {node.name for node in found}:
        lookup.namesakes(context, (Node,), name)  # raises for a name that was never recorded
        raise NoRecord(f"node {name} is on record, but not at that time: give another with --at")
    return found


def _room(context: QueryContext, drained: dict[str, Node], at: float) -> bool:
    """Whether another node could take the evicted pods' replacements.

    Resources, affinities and tolerations are not recorded, so any schedulable node counts.
    """
    limit = len(drained) + _SPARE_NODES_TRIED
    nodes = context.past.states(Where(Node), at, limit)
    others = (node for node in nodes if node.name not in drained)
    return len(nodes) == limit or any(not n.unschedulable and not stuck.dead(n) for n in others)


def _hangs(pods: list[Pod], nodes: dict[str, Node], now: float) -> list[Fact]:
    found = [
        Fact(f"{format.path(pod)}, held by {holds[0]}", uid=pod.uid)
        for pod in pods
        if pod.terminating and now > pod.deletion_at + _OVERDUE
        if (holds := stuck.holds(pod, nodes[pod.node], now))
    ]
    running_on = {pod.node for pod in pods if pod.active}
    return found + [
        Fact(f"node {node.name} is not ready, so no kubelet would finish its pods", uid=node.uid)
        for node in nodes.values()
        if node.name in running_on and stuck.dead(node) and not rules.node_rule(node)
    ]


def _notes(present: list[Pod], predictions: list[Prediction]) -> list[Fact]:
    refused = sum(one.status != EVICTED for one in predictions)
    notes = [
        f"{format.counted(len(predictions), 'pod')} to evict, of which the API refuses {refused}"
    ]
    if skipped := len(present) - len(predictions):
        notes.append(f"{skipped} of DaemonSets or static stay (kubectl needs --ignore-daemonsets)")
    pods = (one.pod for one in predictions)
    if bare := [format.path(pod) for pod in pods if not pod.owner_uid and not pod.terminal]:
        notes.append(f"no controller would replace {format.listed(bare)} (kubectl needs --force)")
    return [*map(Fact, notes)]


def _outcome(verdict: Verdict, obstacles: list[budget.Obstacle], hangs: list[Fact]) -> str:
    if verdict == "clear":
        return "would go through at once"
    if verdict == "blocked" and all(one.waiting_helps for one in obstacles):
        return f"would hang: {hangs[0].text}"
    worst = [one for one in obstacles if not one.waiting_helps]
    worst = worst or [one for one in obstacles if one.refused] or obstacles
    names = format.listed([f"{one.namespace}/{name}" for one in worst for name in one.budgets])
    return {
        "paced": f"would go through, at the pace that {names} allows",
        "waiting": f"is refused for now by {names}, and waiting should help",
        "blocked": f"is blocked by {names}, and waiting will not help",
    }[verdict]
