"""What the cluster held at some time."""

from datetime import datetime

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Coverage, NoRecord, QueryContext, coverage, moment
from podwake.explain.recorded import why_not_recorded
from podwake.kinds.base import Object
from podwake.kinds.registry import KINDS
from podwake.model.past import FOREVER, Where
from podwake.model.selectors import Selector


class Listing(Struct):
    kind: str
    at: datetime
    items: list[Object]
    more: bool
    """Whether the limit cut it short."""
    coverage: Coverage

    def rows(self) -> list[dict[str, str]]:
        now = self.at.timestamp()
        return [
            ({"namespace": item.namespace} if item.namespace else {})
            | {"name": item.name, **_columns(item), "age": format.span(now - item.created_at)}
            for item in self.items
        ]


def listing(
    context: QueryContext,
    kind: type[Object],
    where: Where[Object],
    selector: Selector,
    at: float | None,
    limit: int,
) -> Listing:
    """A limit of 0 means no limit."""
    covered = coverage(context, at, at)
    if why := why_not_recorded(context, kind.kind, at):
        raise NoRecord(why)
    items = context.past.states(where, at or FOREVER, limit + 1 if limit else None, [selector])
    more = 0 < limit < len(items)
    return Listing(kind.kind, moment(at or context.now), items[: limit or None], more, covered)


def _columns(item: Object) -> dict[str, str]:
    columns = KINDS[item.kind].columns(item)
    return {name: format.NOT_RECORDED if text is None else text for name, text in columns.items()}
