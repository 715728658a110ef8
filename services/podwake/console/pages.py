"""What each page shows. Every function blocks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from podwake.console import chart
from podwake.explain import drain, lookup, typed
from podwake.explain.answer import Answer, Asking, NoRecord, coverage
from podwake.explain.findings import findings
from podwake.explain.pod import why_pod
from podwake.explain.replicas import why_replicas
from podwake.explain.timeline import timeline
from podwake.explain.workflow import why_workflow
from podwake.model import records
from podwake.model.past import Known, Where
from podwake.model.records import Event, Node, Object, Pod

Given = Mapping[str, str]

_SEARCHED = tuple(cls for cls in records.TYPES.values() if cls is not Event)
_LATEST = 6
_ROWS = 100
_NODES_TO_A_PAGE = 25
_LABELS = ("refused", "hangs", "paced", "clear")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


def home(asking: Asking, given: Given) -> Page:
    if text := typed.clean(given.get("q", "")):
        return _search(asking, text)
    covered, answers = coverage(asking), []
    for known in asking.past.last_deleted(Where(Pod), _LATEST):
        with suppress(NoRecord):  # pruned just now
            answers.append((known, why_pod(asking, known.uid)))
    return Page("home", {"answers": answers, "coverage": covered})


def story(asking: Asking, given: Given) -> Page:
    where = Where(Object, uids=[typed.clean(given["uid"])])
    if not (found := asking.past.known(where)):
        raise NoRecord("nothing with this UID is on record: it may have been pruned")
    (known,) = found
    changes = timeline(asking, where, 0, None, _ROWS)
    same_name = Where(records.TYPES[known.kind], [known.namespace], [known.name])
    answer = _answer(asking, known)
    values = {
        "known": known,
        "answer": answer,
        "changes": changes,
        "namesakes": [one for one in asking.past.known(same_name, _ROWS) if one != known],
        "coverage": answer.coverage if answer else changes.coverage,
    }
    return Page("story", values)


def drawn_timeline(asking: Asking, given: Given) -> Page:
    since, until = typed.period(given.get("since"), given.get("until"), asking.now)
    namespace = typed.clean(given.get("namespace", ""))
    if not namespace:
        latest = asking.past.steps(Where(Pod), 0, until or asking.now, 1)
        namespace = latest[0].new.state.namespace if latest else "default"
    changes = timeline(asking, Where(Object, [namespace]), since, until, _ROWS)
    since = max(since, changes.coverage.begins_at.timestamp())
    drawn = chart.draw(asking.past, namespace, since, until or asking.now, changes.coverage)
    values = {"namespace": namespace, "chart": drawn, "changes": changes}
    return Page("timeline", values | {"coverage": changes.coverage})


def board(asking: Asking, given: Given) -> Page:
    covered, text = coverage(asking), given.get("selector", "").strip()
    where = Where(Node, after=typed.clean(given.get("after", "")))
    selector = typed.selector(text) if text else ()
    nodes = asking.past.states(where, limit=_NODES_TO_A_PAGE + 1, selectors=[selector])
    shown = nodes[:_NODES_TO_A_PAGE]
    rows = sorted(drain.readiness(asking, shown), key=lambda row: _LABELS.index(row.label))
    after = shown[-1].name if nodes[_NODES_TO_A_PAGE:] else ""
    return Page("board", {"rows": rows, "after": after, "selector": text, "coverage": covered})


def raised(asking: Asking, given: Given) -> Page:
    found = findings(asking, Where(Object), asking.now - 86400, _ROWS)
    return Page("findings", {"found": found, "coverage": found.coverage})


def _search(asking: Asking, text: str) -> Page:
    past, covered = asking.past, coverage(asking)
    whole = text.endswith("/")  # all of a kind, or of a namespace
    kinds, namespace, name = typed.target(f"{text}{'*' * whole}".split(), _SEARCHED, None)
    where, name = Where(kinds, [namespace] if namespace else None), name.strip("*")
    found = past.known(replace(where, uids=[name]))
    found = found or past.known(replace(where, containing=name), _ROWS + 1)
    near = [] if found else lookup.resembling(past, where, name)
    values = {"found": found[:_ROWS], "more": bool(found[_ROWS:]), "near": near}
    return Page("search", values | {"coverage": covered})


def _answer(asking: Asking, known: Known) -> Answer | None:
    if known.kind == records.POD:
        return why_pod(asking, known.uid)
    if known.kind == records.WORKFLOW:
        return why_workflow(asking, known)
    if known.kind in records.WORKLOAD_KINDS:
        return why_replicas(asking, known, None)
    if known.kind == records.NODE and not known.deleted_at:
        return drain.why_drain(asking, [known.name], None, None)
    return None


ROUTES = {
    "/": home,
    "/object/{uid}": story,
    "/timeline": drawn_timeline,
    "/drain": board,
    "/findings": raised,
}
