"""Whether each of many nodes could be drained now, taken alone."""

from collections import Counter

from msgspec import Struct

from podwake.explain import parse
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage
from podwake.explain.drain.assess import assess
from podwake.explain.drain.flags import Flags
from podwake.explain.drain.obstacle import VERDICTS, Obstacle, Verdict
from podwake.explain.drain.survey import Survey
from podwake.explain.placement.records import Records
from podwake.explain.request import Limit, Request
from podwake.kinds.node import Node
from podwake.model import selectors
from podwake.model.eviction import EVICTED
from podwake.model.past import FOREVER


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
    """Of all the nodes that the selector and the name match, whatever the page or the verdict."""
    nodes: list[NodeReadiness]
    """The worst first, across pages."""
    after: str
    """The `after` of the next page's request. Empty on the last page."""
    coverage: Coverage


class DrainBoard(Request[Board]):
    """A page of nodes, the worst first, each with the verdict of `why drain` for it alone."""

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
    if len(names) == len(records.nodes):
        records.read_all_pods()
    survey = Survey(context, records, names, Flags())
    rows = [_readiness(survey, name, covered) for name in names]
    totals = Counter(row.verdict for row in rows)
    rows.sort(key=lambda row: VERDICTS.index(row.verdict))
    start = next((n + 1 for n, row in enumerate(rows) if row.node.name == after), 0)
    rows = [row for row in rows[start:] if request.verdict in (None, row.verdict)]
    page = rows[: request.limit or None]
    return Board(
        cluster=context.cluster,
        totals={verdict: totals[verdict] for verdict in VERDICTS},
        nodes=page,
        after=page[-1].node.name if len(rows) > len(page) else "",
        coverage=covered,
    )


def _readiness(survey: Survey, name: str, covered: Coverage) -> NodeReadiness:
    found, pods = assess(survey, [name], covered), survey.on[name]
    refused = sum(one.status != EVICTED for one in pods)
    node = survey.records.nodes[name]
    return NodeReadiness(node, found.verdict, found.outcome, len(pods), refused, found.obstacles)
