"""Whether each of many nodes could be drained now, judged by the budgets' statuses alone."""

from collections import defaultdict
from typing import Literal, get_args

from msgspec import Struct

from podwake.explain import parse
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage
from podwake.explain.drain import eviction
from podwake.explain.drain.eviction import Prediction
from podwake.explain.pod import stuck
from podwake.explain.request import Limit, Request
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.model.past import FOREVER, Where

Label = Literal["refused", "hangs", "paced", "clear"]
"""The worst comes first."""


class NodeReadiness(Struct):
    node: Node
    label: Label
    pods: int
    """How many a drain would evict."""
    refused: int
    obstacles: list[list[Budget]]
    """For each group of pods that is held back, the budgets that cover it."""


class Board(Answer, kw_only=True):
    nodes: list[NodeReadiness]
    """The worst first."""
    after: str
    """The `after` of the next page's request. Empty on the last page."""
    coverage: Coverage


class DrainBoard(Request[Board]):
    """A page of nodes, chosen in order of name, each judged as if it alone were drained."""

    selector: str | None = None
    after: str = ""
    limit: Limit = 25


def drain_board(context: QueryContext, request: DrainBoard) -> Board:
    past, covered, limit = context.past, coverage(context), request.limit
    selector = parse.selector(request.selector) if request.selector else ()
    where = Where(Node, after=parse.clean(request.after))
    found = past.states(where, limit=limit + 1 if limit else None, selectors=[selector])
    nodes = found[: limit or None]
    present = eviction.pods_on(past, [node.name for node in nodes], FOREVER)
    pods = [pod for pod in present if not eviction.skipped_by_drain(pod)]
    by_node: defaultdict[str, list[Prediction]] = defaultdict(list)
    for prediction in eviction.predict_all(past, pods, FOREVER):
        by_node[prediction.pod.node].append(prediction)
    rows = [_readiness(node, by_node[node.name]) for node in nodes]
    return Board(
        cluster=context.cluster,
        nodes=sorted(rows, key=lambda row: get_args(Label).index(row.label)),
        after=nodes[-1].name if len(found) > len(nodes) else "",
        coverage=covered,
    )


def _readiness(node: Node, predictions: list[Prediction]) -> NodeReadiness:
    groups = eviction.held_back(predictions)
    refused = sum(not one.charged for group in groups for one in group)
    label: Label = "paced" if groups else "clear"
    if refused:
        label = "refused"
    elif predictions and stuck.dead(node):
        label = "hangs"
    obstacles = [list(group[0].budgets) for group in groups]
    return NodeReadiness(node, label, len(predictions), refused, obstacles)
