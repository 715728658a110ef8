"""The query behind `podwake get`."""

import operator
from datetime import datetime
from functools import cache, reduce
from types import GenericAlias
from typing import Any, cast

from msgspec import defstruct

from podwake.explain import lookup, parse
from podwake.explain.answer import Answer, Coverage, ObjectSummary, QueryContext, summary
from podwake.explain.listing import Listing, listing
from podwake.explain.request import Limit, Request, Time, namespaces, seconds
from podwake.kinds.base import Object
from podwake.kinds.node import Node
from podwake.kinds.registry import TYPES
from podwake.model.past import Where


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

    @classmethod
    def json_type(cls) -> Any:
        return reduce(operator.or_, map(_list_of, TYPES))

    def rows(self) -> list[dict[str, str]]:
        return Listing(self.kind, self.at, self.items, self.more, self.coverage).rows()


class ListObjects(Request[ObjectList]):
    """The objects of one kind, as they are or as they were."""

    kind: str
    names: list[str] = []
    namespace: str | None = None
    selector: str | None = None
    at: Time | None = None
    limit: Limit = 500


def list_objects(context: QueryContext, request: ListObjects) -> ObjectList:
    kind = parse.kind(request.kind)
    selector = parse.selector(request.selector) if request.selector else ()
    namespace = None if kind is Node else request.namespace
    named = [
        known
        for name in request.names
        for known in lookup.namesakes(context, (kind,), name, namespace)
    ]
    where = Where(kind, namespaces(namespace))
    if named:
        where = Where(kind, uids=[known.uid for known in named])
    found = listing(context, kind, where, selector, seconds(request.at), request.limit)
    return _list_of(kind.kind)(
        cluster=context.cluster,
        kind=found.kind,
        namespace=namespace,
        at=found.at,
        items=found.items,
        more=found.more,
        deleted=summary(named[0]) if named and named[0].deleted_at else None,
        coverage=found.coverage,
    )


@cache
def _list_of(kind: str) -> type[ObjectList]:
    items = "items", GenericAlias(list, TYPES[kind])
    made = defstruct(f"{kind}List", [items], bases=(ObjectList,), kw_only=True)
    return cast(type[ObjectList], made)
