"""Finds objects, live or deleted, by a part of their name."""

from contextlib import suppress
from dataclasses import replace

from podwake.errors import PodwakeError
from podwake.explain import lookup, parse
from podwake.explain.answer import Answer, Coverage, ObjectSummary, QueryContext, coverage, summary
from podwake.explain.request import After, Limit, Request, page
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.registry import TYPES
from podwake.model.past import Known, Past, Where

_SEARCHED = tuple(cls for cls in TYPES.values() if cls is not Event)
_MOST_NAMED = 5000


class SearchResult(Answer, kw_only=True):
    found: list[ObjectSummary]
    more: bool
    """Whether the limit cut `found` short."""
    near: list[ObjectSummary]
    """Objects with similar names, if none was found."""
    namespaces: list[str]
    """Those whose names have the text, or that it names before a slash."""
    coverage: Coverage
    after: str = ""
    """The `after` of the next page's request. Empty on the last page."""


class Search(Request[SearchResult]):
    """`text` is a UID or a part of a name. `KIND/` and `NS/` can precede that, or stand alone."""

    text: str
    limit: Limit = 100
    after: After = ""


class NamedObjects(Answer, kw_only=True):
    objects: list[ObjectSummary]
    """By name, and the newest namesake first."""


class FindNamed(Request[NamedObjects]):
    """The objects, live or deleted, whose name and namespace are both among these words."""

    words: list[str] = []


def search(context: QueryContext, request: Search) -> SearchResult:
    past, covered = context.past, coverage(context)
    text = parse.clean(request.text)
    if text.endswith("/"):
        text += "*"
    namespaces = sorted(filter(None, past.namespaces(Where(Object))))
    readings = _readings(past, "/".join(text.split()), namespaces)

    def read(limit: int | None) -> list[Known]:
        return [*dict.fromkeys(one for where in readings for one in past.known(where, limit))]

    where, name = replace(readings[0], containing=""), readings[0].containing
    found, after = past.known(replace(where, uids=[name])), ""
    if not found:
        found, after = page(read, request.limit, request.after)
    offered = [one for one in namespaces if text in one or one in (where.namespaces or ())]
    return SearchResult(
        cluster=context.cluster,
        found=[summary(known) for known in found],
        more=bool(after),
        after=after,
        near=[] if found else [summary(known) for known in lookup.resembling(past, where, name)],
        namespaces=sorted(offered, key=len),
        coverage=covered,
    )


def _readings(past: Past, text: str, namespaces: list[str]) -> list[Where[Object]]:
    """Two if the first word is both a namespace and a kind, as in `workflows/etl-1`."""

    def reading(text: str, namespace: str | None) -> Where[Object]:
        kinds, namespace, name = parse.target([text], _SEARCHED, namespace)
        return Where(kinds, [namespace] if namespace else None, containing=name.strip("*"))

    first, _, rest = text.partition("/")
    found = []
    if rest and first in namespaces and first in parse.KINDS:
        with suppress(PodwakeError):  # as in `jobs/shop/backup`
            found.append(reading(rest, first))
    if not found:
        return [reading(text, None)]
    with suppress(PodwakeError):  # The caller may not be allowed to see that kind.
        if past.known(by_kind := reading(text, None), 1):
            found.append(by_kind)
    return found


def find_named(context: QueryContext, request: FindNamed) -> NamedObjects:
    words = {*map(parse.clean, request.words)}
    where = Where(_SEARCHED, names=words)
    namespaces = (words | {""}).intersection(context.past.namespaces(where))
    found = context.past.known(replace(where, namespaces=namespaces), _MOST_NAMED)
    return NamedObjects(cluster=context.cluster, objects=[*map(summary, found)])
