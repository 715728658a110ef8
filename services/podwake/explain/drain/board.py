"""Whether each of many nodes could be drained now, taken alone.

Judging a node takes all its pods, which for a large cluster is too much to read for each page. So
only some nodes are ranked, and the others follow, each judged when its page is asked for. The work
is limited by counts and not by time, so that every page of a board ranks the same nodes.
"""

from collections import Counter
from itertools import accumulate

from msgspec import Struct

from podwake.explain import parse
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage
from podwake.explain.drain import eviction, refusal
from podwake.explain.drain.assess import EFFORT, assess, incomplete
from podwake.explain.drain.flags import Flags
from podwake.explain.drain.obstacle import VERDICTS, Obstacle, Verdict
from podwake.explain.drain.survey import Survey, pods_on, require_all_pods
from podwake.explain.placement.records import Records
from podwake.explain.placement.search import Effort
from podwake.explain.request import Limit, Request
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.eviction import EVICTED
from podwake.model.past import FOREVER

_SMALL_CLUSTER, _PODS_OF_SMALL_CLUSTER = 500, 20_000
"""Up to this many nodes and pods, all pods are read at once."""
_PODS = 5000
"""Otherwise, how many are read for closed budgets, and how many for nodes."""
_READ_AT_ONCE = 50
"""How many nodes have their pods read together. So few are never left out for their pods."""
_STEPS = 600_000
"""The searching that all nodes get together. After that, those with an open budget are skipped."""


class NodeReadiness(Struct):
    node: Node
    verdict: Verdict
    outcome: str
    """Continues `A drain of the node`."""
    pods: int
    """How many a drain would evict."""
    refused: int
    obstacles: list[Obstacle]


class Board(Answer, kw_only=True):
    totals: dict[Verdict, int]
    """Of all the ranked nodes, whatever the page or the verdict."""
    unranked: int
    """How many more match the selector and the name. They come last, unless a verdict is asked."""
    nodes: list[NodeReadiness]
    """The worst first, across pages."""
    after: str
    """The `after` of the next page's request. Empty on the last page."""
    coverage: Coverage


class DrainBoard(Request[Board]):
    """A page of nodes, the worst first, each with the verdict of `why drain` for it alone.

    A limit of 0 ranks every node, which for a large cluster takes as long as reading all its pods.
    """

    selector: str | None = None
    after: str = ""
    limit: Limit = 25
    verdict: Verdict | None = None
    containing: str = ""


def drain_board(context: QueryContext, request: DrainBoard) -> Board:
    records, covered = Records(context.past, FOREVER), coverage(context)
    selector = parse.selector(request.selector) if request.selector else ()
    part, after = parse.clean(request.containing), parse.clean(request.after)
    names = [
        name
        for name, node in records.nodes.items()
        if part in name and selectors.matches(selector, node.labels)
    ]
    require_all_pods(records)
    verdicts, rows = _ranked(context, records, names, covered, every=not request.limit)
    totals = Counter(verdicts.values())
    order = sorted((n for n in names if n in verdicts), key=lambda n: VERDICTS.index(verdicts[n]))
    order += [name for name in names if name not in verdicts]
    start = order.index(after) + 1 if after in names else 0
    order = [name for name in order[start:] if request.verdict in (None, verdicts.get(name))]
    page = order[: request.limit or None]
    if unexplained := [name for name in page if name not in rows]:
        survey = Survey(context, records, pods_on(records, unexplained), Flags())
        rows |= {name: _readiness(survey, name, covered, Effort(EFFORT)) for name in unexplained}
    return Board(
        cluster=context.cluster,
        totals={verdict: totals[verdict] for verdict in VERDICTS},
        unranked=len(names) - len(verdicts),
        nodes=[rows[name] for name in page],
        after=page[-1] if len(order) > len(page) else "",
        coverage=covered,
    )


def _ranked(
    context: QueryContext, records: Records, names: list[str], covered: Coverage, every: bool
) -> tuple[dict[str, Verdict], dict[str, NodeReadiness]]:
    """The verdicts that the limits allow, and the rows of the nodes that were judged in full."""
    if incomplete(covered):
        return dict.fromkeys(names, "uncertain"), {}
    verdicts: dict[str, Verdict] = {}
    if len(names) > _READ_AT_ONCE and not _read_whole(records, every):
        blocked = _surely_blocked(context, records)
        verdicts = {name: "blocked" for name in names if name in blocked}
        names = _affordable(records, [name for name in names if name not in blocked])
    survey, rows, steps = Survey(context, records, pods_on(records, names), Flags()), {}, 0
    for name in _urgent_first(records, names):
        if steps > _STEPS and not every and any(one.charged for one in survey.on[name]):
            continue
        effort = Effort(EFFORT)
        rows[name] = _readiness(survey, name, covered, effort)
        # Telling why a replacement has no node takes a look at every node.
        steps += effort.used + (len(records.nodes) if effort.used else 0)
    return verdicts | {name: row.verdict for name, row in rows.items()}, rows


def _read_whole(records: Records, at_any_size: bool) -> bool:
    if at_any_size:
        return records.read_all_pods()
    return len(records.nodes) <= _SMALL_CLUSTER and records.read_all_pods(_PODS_OF_SMALL_CLUSTER)


def _surely_blocked(context: QueryContext, records: Records) -> set[str]:
    """The nodes that a closed budget blocks, whatever their other pods. Only its own are read."""
    closed = [budget for budget in records.everywhere(Budget) if not budget.disruptions_allowed]
    sizes = accumulate(budget.expected_pods for budget in closed)
    wanted = [(b.namespace, b.selector) for b, n in zip(closed, sizes, strict=True) if n <= _PODS]
    records.read_pods_matching(wanted)
    pods = {pod.uid: pod for one in wanted for pod in records.pods_matching(*one) if pod.node}
    survey = Survey(context, records, pods.values(), Flags())
    return {
        name
        for name, predictions in survey.on.items()
        for group in eviction.by_budget(predictions)
        if not group[0].charged and refusal.diagnose(survey, group, _any_pod).verdict == "blocked"
    }


def _any_pod(_: Pod) -> bool:
    return True


def _affordable(records: Records, names: list[str]) -> list[str]:
    """As many of the nodes as have about `_PODS` pods."""
    names, pods = _urgent_first(records, names), 0
    for start in range(0, len(names), _READ_AT_ONCE):
        if pods >= _PODS:
            return names[:start]
        pods += len(pods_on(records, names[start : start + _READ_AT_ONCE]))
    return names


def _urgent_first(records: Records, names: list[str]) -> list[str]:
    nodes = records.nodes
    return sorted(names, key=lambda name: nodes[name].ready and not nodes[name].unschedulable)


def _readiness(survey: Survey, name: str, covered: Coverage, effort: Effort) -> NodeReadiness:
    found, pods = assess(survey, [name], covered, effort), survey.on[name]
    refused = sum(one.status != EVICTED for one in pods)
    node = survey.records.nodes[name]
    return NodeReadiness(node, found.verdict, found.outcome, len(pods), refused, found.obstacles)
