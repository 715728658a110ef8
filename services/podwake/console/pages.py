"""Turns each page's URL parameters into queries. Every function blocks."""

import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from podwake.console.chart import Chart
from podwake.console.links import Links, words_in
from podwake.errors import PodwakeError
from podwake.explain import parse, request
from podwake.explain.answer import Answer, moment
from podwake.explain.drain.board import DrainBoard
from podwake.explain.drain.check import CheckBudgets
from podwake.explain.drain.obstacle import VERDICTS
from podwake.explain.drain.plan import PlanDrain
from podwake.explain.findings import ListFindings
from podwake.explain.gone import ListGone
from podwake.explain.lanes import ListLanes
from podwake.explain.pod.selection import CONTROLLERS
from podwake.explain.queries import Ask
from podwake.explain.report import markdown
from podwake.explain.report.query import WriteReport
from podwake.explain.search import FindNamed, Search
from podwake.explain.story import ObjectStory
from podwake.explain.stuck import ListStuck
from podwake.explain.timeline import ListChanges
from podwake.explain.workflow.why import WorkflowAnswer

T = TypeVar("T")
Parameters = Mapping[str, str]

_ROWS, _FEW_ROWS, _STUCK_AT_HOME, _STEPS = 50, 20, 5, 200
_MOST_NODES = 5000
_CONTROLLERS = [cls.kind for cls in CONTROLLERS]
_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    """The main query's answer goes under `answer`, where base.html looks for its coverage."""


def home(ask: Ask, given: Parameters) -> Page:
    if text := _text(given, "q"):
        return _page(ask, "search", answer=ask(Search(text, _ROWS, _text(given, "after"))))
    since, until = _period(given, _DAY)
    name, namespace, node = _place(given)
    cause, after = _text(given, "cause"), _text(given, "after")
    gone = ask(ListGone(name, namespace, None, node, cause, since, until, _ROWS, after))
    about_now = not (until or cause or after)
    now = ask(ListStuck(name, namespace, node, _STUCK_AT_HOME)) if about_now else None
    return _page(ask, "home", answer=gone, stuck=now, since=since, until=until)


def stuck(ask: Ask, given: Parameters) -> Page:
    return _page(
        ask, "stuck", answer=ask(ListStuck(*_place(given), _FEW_ROWS, _text(given, "after")))
    )


def story(ask: Ask, given: Parameters) -> Page:
    answer = ask(ObjectStory(given["uid"], _FEW_ROWS, _text(given, "after")))
    subject, values = answer.subject, dict[str, Any]()
    if isinstance(answer.why, WorkflowAnswer):
        values["steps"] = _slice(answer.why.steps, _STEPS, _text(given, "steps"))
    if subject.kind in _CONTROLLERS:
        since, until = _period(given, _DAY)
        if not _text(given, "since") and not _text(given, "until"):
            until = answer.until if subject.deleted_at else None
            since = max(subject.created_at, until - _DAY if until else since)
        pages = _text(given, "lanes"), _text(given, "rollouts")
        lanes = ask(ListLanes(since, until, None, subject.uid, _FEW_ROWS, *pages))
        after = _text(given, "gone")
        gone = ask(ListGone(subject.uid, since=since, until=until, limit=_FEW_ROWS, after=after))
        values |= {"lanes": lanes, "chart": Chart(lanes), "gone": gone}
    return _page(ask, "story", answer=answer, controllers=_CONTROLLERS, **values)


def timeline(ask: Ask, given: Parameters) -> Page:
    since, until = _period(given, _HOUR / 2)
    name, namespace = _text(given, "name"), _text(given, "namespace")
    lanes = ask(ListLanes(since, until, namespace, name, _ROWS, _text(given, "lanes")))
    uid, after = lanes.subject.uid if lanes.subject else None, _text(given, "after")
    place = None if uid else lanes.namespace
    changes = ask(ListChanges(place, None, uid, since, until, _ROWS, after))
    return _page(ask, "timeline", answer=lanes, chart=Chart(lanes), changes=changes)


def board(ask: Ask, given: Parameters) -> Page:
    asked = _text(given, "verdict").lower()
    verdict = next((one for one in VERDICTS if one == asked), None)
    if asked and not verdict:
        raise PodwakeError(f"{asked!r} is not a verdict: give one of {', '.join(VERDICTS)}")
    selector, after, name = (_text(given, field) for field in ("selector", "after", "name"))
    return _page(
        ask, "board", answer=ask(DrainBoard(selector, after, verdict=verdict, containing=name))
    )


def plan(ask: Ask, given: Parameters) -> Page:
    nodes, selector = _text(given, "nodes").replace(",", " ").split(), _text(given, "selector")
    surge, unavailable = _count(given, "surge", 1), _count(given, "max_unavailable", 0)
    if not nodes and not selector:
        return Page("plan", {})
    answer = ask(PlanDrain(nodes, selector or None, surge, unavailable))
    batches = _slice([*enumerate(answer.batches, 1)], _ROWS, _text(given, "after"))
    return _page(ask, "plan", answer=answer, batches=batches)


def budgets(ask: Ask, given: Parameters) -> Page:
    at = parse.time_if_given(_text(given, "at") or None, time.time())
    answer = ask(CheckBudgets(_text(given, "namespace"), moment(at) if at else None))
    problems = _slice(answer.problems, _FEW_ROWS, _text(given, "after"))
    return _page(ask, "budgets", answer=answer, problems=problems)


def report(ask: Ask, given: Parameters) -> Page:
    _, namespace, node = _place(given)
    answer = ask(WriteReport(*_period(given, _HOUR), namespace, node))
    happened = _slice(answer.happened, _ROWS, _text(given, "after"))
    return _page(ask, "report", answer=answer, happened=happened, markdown=markdown.render(answer))


def findings(ask: Ask, given: Parameters) -> Page:
    since, _ = _period(given, _DAY)
    asked = ListFindings(_text(given, "namespace"), since, _ROWS, _text(given, "after"))
    return _page(ask, "findings", answer=ask(asked))


def _page(ask: Ask, template: str, **values: Any) -> Page:
    answers = [value for value in values.values() if isinstance(value, Answer)]
    named = ask(FindNamed(words_in(answers)))
    return Page(template, {**values, "links": Links(named.objects)})


def _text(given: Parameters, field: str) -> str:
    return given.get(field, "").strip()


def _place(given: Parameters) -> tuple[str, str, str]:
    return _text(given, "workload"), _text(given, "namespace"), _text(given, "node")


def _period(given: Parameters, usual_length: timedelta) -> tuple[datetime, datetime | None]:
    since, now = _text(given, "since"), time.time()
    start, end = parse.period(since, _text(given, "until"), now)
    until = moment(end) if end else None
    return moment(start) if since else moment(end or now) - usual_length, until


def _count(given: Parameters, field: str, default: int) -> int:
    text = _text(given, field) or str(default)
    if not re.fullmatch("[0-9]{1,4}", text) or int(text) > _MOST_NODES:
        label = field.replace("_", " ")
        raise PodwakeError(f"{label} must be a number from 0 to {_MOST_NODES}, not {text!r}")
    return int(text)


def _slice(items: list[T], limit: int, after: str) -> tuple[list[T], str]:
    """One page of a list that an answer holds whole, and the next page's `after`."""
    return request.page(lambda most: items[:most], limit, after)


ROUTES = {
    "/": home,
    "/stuck": stuck,
    "/object/{uid}": story,
    "/timeline": timeline,
    "/drain": board,
    "/plan": plan,
    "/budgets": budgets,
    "/report": report,
    "/findings": findings,
}
