"""Whether a drain would go through."""

from typing import Annotated

from msgspec import Meta, Struct

from podwake.errors import PodwakeError
from podwake.explain import actors, format, lookup, parse
from podwake.explain.answer import (
    Explanation,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    open_findings,
)
from podwake.explain.drain import flags, pods
from podwake.explain.drain.assess import EFFORT, Assessment, assess, drained
from podwake.explain.drain.obstacle import PASSING, SHOWN, Obstacle, Verdict
from podwake.explain.drain.survey import Survey, pods_on
from podwake.explain.placement.records import Records
from podwake.explain.placement.search import Effort
from podwake.explain.request import Request, Time, seconds
from podwake.kinds.node import Node
from podwake.model import selectors
from podwake.model.eviction import EVICTED, Prediction
from podwake.model.past import FOREVER

Count = Annotated[int, Meta(ge=0, le=5000)]


class Eviction(Struct):
    """What the API would answer if this pod were the first to be evicted."""

    namespace: str
    name: str
    node: str
    status: int
    reason: str
    budgets: list[str]


class Outlook(Explanation, kw_only=True):
    """What the answers about a drain and about a plan share."""

    verdict: Verdict
    goes_through: bool
    waiting_helps: bool
    nodes: list[str]
    obstacles: list[Obstacle]
    hangs: list[Fact]
    """Evictions that the API grants, but whose pods would never finish terminating."""
    doubts: list[Fact]
    """What podwake cannot judge, besides the obstacles whose verdict is `uncertain`."""
    flags: list[str]
    """Those without which `kubectl drain` would refuse."""
    costs: list[pods.Cost]

    @property
    def label(self) -> str:
        return self.verdict

    def details(self) -> Sections:
        return [
            ("Would hang on", self.hangs),
            ("Cannot be judged", self.doubts),
            *((f"Budget {one.title}", one.facts()) for one in self.obstacles),
            ("Would cost", [cost.fact() for cost in self.costs]),
        ]


class DrainAnswer(Outlook, kw_only=True):
    evictions: list[Eviction]


class WhyDrain(Request[DrainAnswer]):
    """Whether a drain would go through, of these nodes or of those that the selector matches.

    The fields after `surge` are flags of `kubectl drain`. If none of the first three is given, all
    three are assumed.
    """

    nodes: list[str] = []
    selector: str | None = None
    at: Time | None = None
    surge: Count = 0
    ignore_daemonsets: bool | None = None
    delete_emptydir_data: bool | None = None
    force: bool | None = None
    pod_selector: str | None = None
    disable_eviction: bool = False
    skip_wait_for_delete_timeout: Annotated[int, Meta(ge=0)] = 0


def why_drain(context: QueryContext, request: WhyDrain) -> DrainAnswer:
    given = flags.Flags(
        flags.consents(request.ignore_daemonsets, request.delete_emptydir_data, request.force),
        parse.selector(request.pod_selector) if request.pod_selector else (),
        request.disable_eviction,
        request.skip_wait_for_delete_timeout,
    )
    at = seconds(request.at)
    records, covered = Records(context.past, at or FOREVER), coverage(context, at, at)
    nodes = chosen_nodes(context, records, request.nodes, request.selector)
    survey = Survey(context, records, pods_on(records, nodes), given)
    found = assess(survey, nodes, covered, Effort(EFFORT), request.surge)
    predictions = survey.predictions(nodes)
    predictions.sort(key=lambda one: (one.pod.namespace, one.pod.name))
    evidence = notes(survey, predictions, found)
    if nodes[1:]:
        evidence.append(Fact(f"taken as one drain, in the order {format.listed(nodes)}"))
    if request.surge:
        like = format.listed(nodes[: request.surge])
        evidence.append(Fact(f"granted: {format.counted(request.surge, 'new node')} like {like}"))
    if at is None:
        evidence += open_findings(context, {b.uid for one in predictions for b in one.budgets})
    return DrainAnswer(
        cluster=context.cluster,
        conclusion=f"A drain of {format.listed(nodes)} {found.outcome}.",
        confidence="unknown" if found.verdict == "uncertain" else "inferred",
        evidence=evidence,
        coverage=covered,
        verdict=found.verdict,
        goes_through=found.verdict in PASSING,
        waiting_helps=found.verdict in ("paced", "waiting"),
        nodes=nodes,
        obstacles=found.obstacles,
        hangs=found.hangs,
        doubts=found.doubts,
        flags=list(found.needs),
        costs=pods.costs(survey, drained(survey, nodes, request.surge), predictions),
        evictions=[
            Eviction(p.namespace, p.name, p.node, status, reason, [b.name for b in budgets])
            for p, budgets, status, reason, _ in predictions
        ],
    )


def chosen_nodes(
    context: QueryContext, records: Records, typed: list[str], labels: str | None
) -> list[str]:
    """In kubectl's order: as they were typed or, for a selector, by name."""
    words = " ".join(typed).replace(",", " ").split()
    names = dict.fromkeys(parse.target([word], (Node,), None).name for word in words)
    if bool(names) == (labels is not None):
        raise PodwakeError("give either the names of nodes or a selector, with -l")
    if labels is not None:
        selector = parse.selector(labels)
        if found := [
            n.name for n in records.nodes.values() if selectors.matches(selector, n.labels)
        ]:
            return sorted(found)
        raise NoRecord(f"no node matches {selectors.render(selector)}")
    for name in sorted(names.keys() - records.nodes.keys()):
        lookup.namesakes(context, (Node,), name)  # raises for a name that was never recorded
        raise NoRecord(f"node {name} is on record, but not at that time: give another with --at")
    return list(names)


def notes(survey: Survey, predictions: list[Prediction], found: Assessment) -> list[Fact]:
    refused = [one.pod for one in predictions if one.status != EVICTED]
    count = format.counted(len(predictions), "pod")
    facts = [Fact(f"{count} to evict, of which the API refuses {len(refused)}")]
    facts += [Fact(f"kubectl needs {f} for {format.listed(on)}") for f, on in found.needs.items()]
    attempts = [
        one
        for pod in refused
        for one in survey.refusals.get((pod.namespace, pod.name), ())
        if one.last_at >= pod.created_at
    ]
    return facts + [actors.refusal_fact(one) for one in attempts[:SHOWN]]
