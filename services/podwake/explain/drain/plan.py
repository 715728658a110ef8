"""An order and batches for replacing nodes, and what to mend first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

from msgspec import Struct

from podwake.errors import PodwakeError
from podwake.explain import format
from podwake.explain.answer import Fact, QueryContext, Sections, coverage
from podwake.explain.drain import eviction, flags, pods
from podwake.explain.drain.assess import completed
from podwake.explain.drain.obstacle import PASSING, SHOWN, VERDICTS, Verdict, worst
from podwake.explain.drain.rolling import Rolling, Trouble
from podwake.explain.drain.survey import Survey, pods_on, require_all_pods
from podwake.explain.drain.why import Count, Outlook, chosen_nodes, notes
from podwake.explain.placement.node_rules import ZONE
from podwake.explain.placement.records import Records
from podwake.explain.placement.search import Effort
from podwake.explain.request import Request
from podwake.kinds.pod import Pod
from podwake.model.past import FOREVER

_EFFORT = 1_000_000
_LARGE_SHARE = 0.05
"""A plan for this share of the nodes needs most pods, so it reads all at once and none twice."""
_RETRY = 5
"""The seconds that kubectl waits after a refusal."""
_USUAL_START = 30
_LONGEST_START = 3600


class Batch(Struct):
    nodes: list[str]
    """To drain together and then delete. Each gets a new node like it."""
    surge: list[str]
    """Those whose new nodes must be ready before the drain. The others' follow the deletion."""
    pods: int
    """How many are on the nodes now. Earlier batches may move more there."""
    seconds: int


class DrainPlan(Outlook, kw_only=True):
    """`obstacles` has only what must be mended or waited for first."""

    batches: list[Batch]
    seconds: int
    """An estimate, without the time that new nodes take to join and old pods to stop."""

    def details(self) -> Sections:
        lines = [
            f"{number}. {format.listed(batch.nodes, SHOWN)}: {format.counted(batch.pods, 'pod')}, "
            f"about {format.span(batch.seconds)}"
            + (f"; first add a node like {format.listed(batch.surge)}" if batch.surge else "")
            for number, batch in enumerate(self.batches, 1)
        ]
        title = "Batches" if self.goes_through else "Batches, once that is mended"
        return [*super().details(), (title, [*map(Fact, lines)])]


class PlanDrain(Request[DrainPlan]):
    """How to replace these nodes, or those that the selector matches, a few at a time.

    At any time there are at most `surge` nodes more than now, and `max_unavailable` fewer in use.
    The last three fields are flags of `kubectl drain`. If none is given, all are assumed.
    """

    nodes: list[str] = []
    selector: str | None = None
    surge: Count = 1
    max_unavailable: Count = 0
    ignore_daemonsets: bool | None = None
    delete_emptydir_data: bool | None = None
    force: bool | None = None


def plan_drain(context: QueryContext, request: PlanDrain) -> DrainPlan:
    if not request.surge and not request.max_unavailable:
        raise PodwakeError("with --surge 0, --max-unavailable must be at least 1")
    records, covered = Records(context.past, FOREVER), coverage(context)
    nodes = sorted(chosen_nodes(context, records, request.nodes, request.selector))
    given = flags.consents(request.ignore_daemonsets, request.delete_emptydir_data, request.force)
    if len(nodes) >= _LARGE_SHARE * len(records.nodes):
        require_all_pods(records)
        records.read_all_pods()
    survey = Survey(context, records, pods_on(records, nodes), flags.Flags(given))
    predictions = survey.predictions(nodes)
    survey.read_related(predictions)
    names, rolling, troubles = _best(survey, nodes, request)
    batches = [_batch(survey, batch, request.surge) for batch in names]
    finished = rolling.finished()
    found = completed(survey, nodes, covered, [t.obstacle for t in troubles], lambda: finished)
    paced = any(
        len(group) > group[0].budgets[0].disruptions_allowed
        for group in eviction.by_budget(predictions)
    )
    doubts = list(pods.doubts(survey, [one.pod for one in predictions], placing=paced))
    found = found._replace(doubts=doubts)
    verdict: Verdict = worst([found.verdict, "paced" if paced else "clear"])
    seconds = sum(batch.seconds for batch in batches)
    outcome = found.outcome
    if verdict in PASSING:
        size = f"{len(batches)} batch{'es' * (len(batches) != 1)}"
        needs = f", given {' '.join(found.needs)}" if found.needs else ""
        outcome = f"would go through in {size}, and take about {format.span(seconds)}{needs}"
    evidence = notes(survey, predictions, found)
    evidence += [
        Fact(f"{one.title} is in the way from batch {step + 1}") for step, one in troubles[:SHOWN]
    ]
    return DrainPlan(
        cluster=context.cluster,
        conclusion=f"A rolling replacement of {format.counted(len(nodes), 'node')} {outcome}.",
        confidence="unknown" if verdict == "uncertain" else "inferred",
        evidence=evidence,
        coverage=covered,
        verdict=verdict,
        goes_through=verdict in PASSING,
        waiting_helps=verdict in ("paced", "waiting"),
        nodes=nodes,
        obstacles=found.obstacles,
        hangs=found.hangs,
        doubts=found.doubts,
        flags=list(found.needs),
        costs=pods.costs(survey, finished, predictions),
        batches=batches,
        seconds=seconds,
    )


def _best(
    survey: Survey, nodes: list[str], request: PlanDrain
) -> tuple[list[list[str]], Rolling, list[Trouble]]:
    """The first arrangement that works or else, of those tried, the one with the least to mend."""
    tried: list[tuple[list[list[str]], Rolling, list[Trouble]]] = []
    effort = Effort(_EFFORT)
    for batches in _arrangements(survey, nodes, request.surge + request.max_unavailable):
        rolling = Rolling(survey, batches, request.surge, effort)
        troubles = rolling.troubles()
        if tried and effort.spent:  # What was cut short says less than what was finished.
            break
        tried.append((batches, rolling, troubles))
        if not troubles or effort.spent:
            break
    return min(
        tried,
        key=lambda one: (-VERDICTS.index(worst(t.obstacle.verdict for t in one[2])), len(one[2])),
    )


def _arrangements(survey: Survey, nodes: list[str], largest: int) -> Iterator[list[list[str]]]:
    """The largest batches first. Zones take turns, so that a batch does not empty one."""
    by_load = sorted(nodes, key=lambda name: sum(one.charged for one in survey.on[name]))
    orders = [_zones_in_turn(survey, order) for order in (by_load, by_load[::-1])]
    size = min(largest, len(nodes))
    while size:
        for order in orders if len(nodes) > 1 else orders[:1]:
            yield [order[start : start + size] for start in range(0, len(order), size)]
        size //= 2


def _zones_in_turn(survey: Survey, names: Sequence[str]) -> list[str]:
    seen, turn = Counter[str | None](), {}
    for name in names:
        zone = survey.records.nodes[name].labels.get(ZONE)
        turn[name] = seen[zone]
        seen[zone] += 1
    return sorted(names, key=turn.__getitem__)


def _batch(survey: Survey, nodes: list[str], surge: int) -> Batch:
    predictions = survey.predictions(nodes)
    times = [_start_time(one.pod) for one in predictions if one.pod.active]
    for group in eviction.by_budget(predictions):
        rounds = ceil(len(group) / max(1, group[0].budgets[0].disruptions_allowed))
        times.append(rounds * (max(_start_time(one.pod) for one in group) + _RETRY) - _RETRY)
    return Batch(nodes, nodes[:surge], len(predictions), max(times, default=0))


def _start_time(pod: Pod) -> int:
    """How long the pod took to turn ready, unless it has lost and regained readiness since."""
    took = pod.ready_at - pod.created_at
    return took if pod.ready and not pod.restarts and 0 <= took <= _LONGEST_START else _USUAL_START
