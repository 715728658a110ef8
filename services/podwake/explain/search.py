"""Finds objects, live or deleted, by a part of their name."""

from dataclasses import replace
from functools import partial

from podwake.explain import lookup, parse
from podwake.explain.answer import Answer, Coverage, ObjectSummary, QueryContext, coverage, summary
from podwake.explain.request import After, Limit, Request, page
from podwake.kinds.event import Event
from podwake.kinds.registry import TYPES
from podwake.model.past import Where

_SEARCHED = tuple(cls for cls in TYPES.values() if cls is not Event)


class SearchResult(Answer, kw_only=True):
    found: list[ObjectSummary]
    more: bool
    """Whether the limit cut `found` short."""
    near: list[ObjectSummary]
    """Objects with similar names, if none was found."""
    coverage: Coverage
    after: str = ""
    """The `after` of the next page's request. Empty on the last page."""


class Search(Request[SearchResult]):
    """`text` is a UID or a part of a name. `KIND/` and `NS/` can precede that, or stand alone."""

    text: str
    limit: Limit = 100
    after: After = ""


def search(context: QueryContext, request: Search) -> SearchResult:
    past, covered = context.past, coverage(context)
    text = parse.clean(request.text)
    if text.endswith("/"):
        text += "*"
    kinds, namespace, name = parse.target(text.split(), _SEARCHED, None)
    where, name = Where(kinds, [namespace] if namespace else None), name.strip("*")
    found, after = past.known(replace(where, uids=[name])), ""
    if not found:
        read = partial(past.known, replace(where, containing=name))
        found, after = page(read, request.limit, request.after)
    return SearchResult(
        cluster=context.cluster,
        found=[summary(known) for known in found],
        more=bool(after),
        after=after,
        near=[] if found else [summary(known) for known in lookup.resembling(past, where, name)],
        coverage=covered,
    )
