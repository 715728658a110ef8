"""Turns each page's URL parameters into queries. Every function blocks."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from podwake.console import chart
from podwake.explain import parse
from podwake.explain.answer import moment
from podwake.explain.drain.board import DrainBoard
from podwake.explain.drain.obstacle import VERDICTS
from podwake.explain.findings import ListFindings
from podwake.explain.lanes import ListLanes
from podwake.explain.pod.latest import LatestDeleted
from podwake.explain.queries import Ask
from podwake.explain.search import Search
from podwake.explain.story import ObjectStory
from podwake.explain.timeline import ListChanges

Parameters = Mapping[str, str]

_ROWS = 100
_DAY = 86400


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    """A query's answer goes under `answer`, where base.html looks for its coverage."""


def home(ask: Ask, parameters: Parameters) -> Page:
    if text := parameters.get("q", "").strip():
        return Page("search", {"answer": ask(Search(text))})
    return Page("home", {"answer": ask(LatestDeleted())})


def story(ask: Ask, parameters: Parameters) -> Page:
    return Page("story", {"answer": ask(ObjectStory(parameters["uid"]))})


def timeline(ask: Ask, parameters: Parameters) -> Page:
    start, end = parse.period(parameters.get("since"), parameters.get("until"), time.time())
    since, until = moment(start), moment(end) if end else None
    lanes = ask(ListLanes(since, until, parameters.get("namespace")))
    changes = ask(ListChanges(lanes.namespace, since=since, until=until, limit=_ROWS))
    return Page("timeline", {"answer": lanes, "chart": chart.draw(lanes), "changes": changes})


def board(ask: Ask, parameters: Parameters) -> Page:
    selector = parameters.get("selector", "").strip()
    verdict = next((one for one in VERDICTS if one == parameters.get("verdict")), None)
    answer = ask(DrainBoard(selector, parameters.get("after", ""), verdict=verdict))
    return Page("board", {"answer": answer, "selector": selector, "verdict": verdict or ""})


def findings(ask: Ask, parameters: Parameters) -> Page:
    request = ListFindings(since=moment(time.time() - _DAY), limit=_ROWS)
    return Page("findings", {"answer": ask(request)})


ROUTES = {
    "/": home,
    "/object/{uid}": story,
    "/timeline": timeline,
    "/drain": board,
    "/findings": findings,
}
