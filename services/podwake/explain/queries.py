"""Every question that podwake answers. The CLI, the API and the pages all ask through `ask`.

A query is a function `(QueryContext, SomeRequest) -> SomeAnswer` that reads only `context.past`.
Its name is that of its request class in kebab case: `WhyPod` is `why-pod`.
"""

import pkgutil
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol, cast, get_type_hints

import msgspec

from podwake.explain import lookup
from podwake.explain.answer import Answer, QueryContext
from podwake.explain.request import A, Request
from podwake.model.cluster import Cluster
from podwake.model.past import Past

# Functions are given by name, so that a command imports only the query that it asks.
QUERIES = {
    "why-pod": "pod.why:why_pod",
    "why-drain": "drain.why:why_drain",
    "why-replicas": "workload.why:why_replicas",
    "why-job": "workload.job:why_job",
    "why-node": "node.why:why_node",
    "write-report": "report.query:write_report",
    "why-workflow": "workflow.why:why_workflow",
    "list-gone": "gone:list_gone",
    "list-objects": "listing:list_objects",
    "list-changes": "timeline:list_changes",
    "list-findings": "findings:list_findings",
    "replay-decisions": "replay.compare:replay_decisions",
    "list-stuck": "stuck:list_stuck",
    "find-named": "search:find_named",
    "search": "search:search",
    "object-story": "story:object_story",
    "list-lanes": "lanes:list_lanes",
    "drain-board": "drain.board:drain_board",
    "plan-drain": "drain.plan:plan_drain",
    "check-budgets": "drain.check:check_budgets",
}


class Query(NamedTuple):
    name: str
    function: Callable[[QueryContext, Any], Answer]
    request_type: type[Request[Any]]
    answer_type: Any
    """What msgspec decodes its answers as: a subclass of `Answer`, or a tagged union of them."""


class Ask(Protocol):
    """`ask`, with its context given."""

    def __call__(self, request: Request[A], /) -> A: ...


@cache
def load(name: str) -> Query:
    function = pkgutil.resolve_name(f"{__package__}.{QUERIES[name]}")
    types = get_type_hints(function)
    return Query(name, function, types["request"], types["return"].json_type())


def query_of(request: Request[A]) -> Query:
    return load(re.sub(r"\B(?=[A-Z])", "-", type(request).__name__).lower())


def new_context(past: Past, now: float, stale_after: float) -> QueryContext:
    """`past` should be one snapshot, so that all the reads of an answer agree."""
    cluster = Cluster.named(past.cluster(), past.cluster_name())
    return QueryContext(past, now, stale_after, cluster)


def ask(context: QueryContext, request: Request[A]) -> A:
    answer = query_of(request).function(context, request)
    # An answer that has a namespace field and leaves it empty did not use the request's.
    if (namespace := getattr(request, "namespace", None)) and getattr(answer, "namespace", True):
        lookup.refuse_mistyped_namespace(context.past, namespace)
    return cast(A, answer)


def decode(request: Request[A], encoded: bytes | str) -> A:
    """The answer to this request, from its JSON."""
    answer: A = msgspec.json.decode(encoded, type=query_of(request).answer_type)
    return answer
