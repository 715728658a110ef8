"""What the cluster holds, or held at some time."""

import operator
from dataclasses import replace
from datetime import datetime
from functools import cache, reduce
from types import GenericAlias
from typing import Any, cast

from msgspec import defstruct

from podwake.explain import format, lookup, parse
from podwake.explain.answer import (
    Answer,
    Coverage,
    NoRecord,
    ObjectSummary,
    QueryContext,
    coverage,
    moment,
    summary,
)
from podwake.explain.recorded import why_not_recorded
from podwake.explain.request import After, Limit, Request, Time, namespaces, seconds
from podwake.kinds.base import Object
from podwake.kinds.declaration import Scope
from podwake.kinds.registry import KINDS, TYPES
from podwake.model.past import FOREVER, Where


class ObjectList(Answer, kw_only=True):
    """Records do not name their kind in JSON, so each kind has a subclass, such as `PodList`."""

    kind: str
    namespace: str | None
    """None if every namespace was searched."""
    at: datetime
    items: list[Object]
    more: bool
    """Whether the limit cut the list short."""
    deleted: ObjectSummary | None
    """The first object that was asked for by name, if it has been deleted."""
    coverage: Coverage
    after: str = ""
    """The `after` of the next page's request. Empty on the last page."""

    @classmethod
    def json_type(cls) -> Any:
        return reduce(operator.or_, map(_list_of, TYPES))

    def rows(self, with_labels: bool = False) -> list[dict[str, str]]:
        now = self.at.timestamp()
        return [
            ({"namespace": item.namespace} if item.namespace else {})
            | {"name": item.name, **_columns(item), "age": format.span(now - item.created_at)}
            | ({"labels": _labels(item)} if with_labels else {})
            for item in self.items
        ]


class ListObjects(Request[ObjectList]):
    """The objects of one kind, as they are or as they were."""

    kind: str
    names: list[str] = []
    namespace: str | None = None
    selector: str | None = None
    at: Time | None = None
    limit: Limit = 500
    after: After = ""


def list_objects(context: QueryContext, request: ListObjects) -> ObjectList:
    kind = parse.kind(request.kind)
    selector = parse.selector(request.selector) if request.selector else ()
    namespace = request.namespace if KINDS[kind.kind].scope is Scope.NAMESPACED else None
    named = [
        known
        for name in request.names
        for known in lookup.namesakes(context, (kind,), name, namespace)
    ]
    where = Where(kind, namespaces(namespace))
    if named:
        where = Where(kind, uids=[known.uid for known in named])
    if request.after:
        in_namespace, _, name = parse.clean(request.after).rpartition("/")
        where = replace(where, beyond=(in_namespace, name))
    at, limit = seconds(request.at), request.limit
    covered = coverage(context, at, at)
    if why := why_not_recorded(context, kind.kind, at):
        raise NoRecord(why)
    items = context.past.states(where, at or FOREVER, limit + 1 if limit else None, [selector])
    more = 0 < limit < len(items)
    return _list_of(kind.kind)(
        cluster=context.cluster,
        kind=kind.kind,
        namespace=namespace,
        at=moment(at or context.now),
        items=items[: limit or None],
        more=more,
        after=f"{items[limit - 1].namespace}/{items[limit - 1].name}" if more else "",
        deleted=summary(named[0]) if named and named[0].deleted_at else None,
        coverage=covered,
    )


def _labels(item: Object) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(item.labels.items())) or "<none>"


def _columns(item: Object) -> dict[str, str]:
    columns = KINDS[item.kind].columns(item)
    return {name: format.NOT_RECORDED if text is None else text for name, text in columns.items()}


@cache
def _list_of(kind: str) -> type[ObjectList]:
    items = "items", GenericAlias(list, TYPES[kind])
    made = defstruct(f"{kind}List", [items], bases=(ObjectList,), kw_only=True)
    return cast(type[ObjectList], made)
