"""What each page shows. Every function blocks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from podwake.console import chart
from podwake.explain import lookup, parse
from podwake.explain.answer import Answer, NoRecord, QueryContext, coverage
from podwake.explain.drain import why as drain
from podwake.explain.findings import findings
from podwake.explain.pod.why import why_pod
from podwake.explain.timeline import timeline
from podwake.explain.workflow.why import why_workflow
from podwake.explain.workload.why import why_replicas
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.node import NODE, Node
from podwake.kinds.pod import POD, Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import WORKLOAD_KINDS
from podwake.model.past import Known, Where

Given = Mapping[str, str]

_SEARCHED = tuple(cls for cls in TYPES.values() if cls is not Event)
_LATEST = 6
_ROWS = 100
_NODES_TO_A_PAGE = 25
_LABELS = ("refused", "hangs", "paced", "clear")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


def home(context: QueryContext, given: Given) -> Page:
    if text := parse.clean(given.get("q", "")):
        return _search(context, text)
    covered, answers = coverage(context), []
    for known in context.past.last_deleted(Where(Pod), _LATEST):
        with suppress(NoRecord):  # pruned just now
            answers.append((known, why_pod(context, known.uid)))
    return Page("home", {"answers": answers, "coverage": covered})


def story(context: QueryContext, given: Given) -> Page:
    where = Where(Object, uids=[parse.clean(given["uid"])])
    if not (found := context.past.known(where)):
        raise NoRecord("nothing with this UID is on record: it may have been pruned")
    (known,) = found
    changes = timeline(context, where, 0, None, _ROWS)
    same_name = Where(TYPES[known.kind], [known.namespace], [known.name])
    answer = _answer(context, known)
    values = {
        "known": known,
        "answer": answer,
        "changes": changes,
        "namesakes": [one for one in context.past.known(same_name, _ROWS) if one != known],
        "coverage": answer.coverage if answer else changes.coverage,
    }
    return Page("story", values)


def drawn_timeline(context: QueryContext, given: Given) -> Page:
    since, until = parse.period(given.get("since"), given.get("until"), context.now)
    namespace = parse.clean(given.get("namespace", ""))
    if not namespace:
        latest = context.past.transitions(Where(Pod), 0, until or context.now, 1)
        namespace = latest[0].new.state.namespace if latest else "default"
    changes = timeline(context, Where(Object, [namespace]), since, until, _ROWS)
    since = max(since, changes.coverage.begins_at.timestamp())
    drawn = chart.draw(context.past, namespace, since, until or context.now, changes.coverage)
    values = {"namespace": namespace, "chart": drawn, "changes": changes}
    return Page("timeline", values | {"coverage": changes.coverage})


def board(context: QueryContext, given: Given) -> Page:
    covered, text = coverage(context), given.get("selector", "").strip()
    where = Where(Node, after=parse.clean(given.get("after", "")))
    selector = parse.selector(text) if text else ()
    nodes = context.past.states(where, limit=_NODES_TO_A_PAGE + 1, selectors=[selector])
    shown = nodes[:_NODES_TO_A_PAGE]
    rows = sorted(drain.readiness(context, shown), key=lambda row: _LABELS.index(row.label))
    after = shown[-1].name if nodes[_NODES_TO_A_PAGE:] else ""
    return Page("board", {"rows": rows, "after": after, "selector": text, "coverage": covered})


def raised(context: QueryContext, given: Given) -> Page:
    found = findings(context, Where(Object), context.now - 86400, _ROWS)
    return Page("findings", {"found": found, "coverage": found.coverage})


def _search(context: QueryContext, text: str) -> Page:
    past, covered = context.past, coverage(context)
    whole = text.endswith("/")  # all of a kind, or of a namespace
    kinds, namespace, name = parse.target(f"{text}{'*' * whole}".split(), _SEARCHED, None)
    where, name = Where(kinds, [namespace] if namespace else None), name.strip("*")
    found = past.known(replace(where, uids=[name]))
    found = found or past.known(replace(where, containing=name), _ROWS + 1)
    near = [] if found else lookup.resembling(past, where, name)
    values = {"found": found[:_ROWS], "more": bool(found[_ROWS:]), "near": near}
    return Page("search", values | {"coverage": covered})


def _answer(context: QueryContext, known: Known) -> Answer | None:
    if known.kind == POD:
        return why_pod(context, known.uid)
    if known.kind == WORKFLOW:
        return why_workflow(context, known)
    if known.kind in WORKLOAD_KINDS:
        return why_replicas(context, known, None)
    if known.kind == NODE and not known.deleted_at:
        return drain.why_drain(context, [known.name], None, None)
    return None


ROUTES = {
    "/": home,
    "/object/{uid}": story,
    "/timeline": drawn_timeline,
    "/drain": board,
    "/findings": raised,
}
