"""When an object other than a pod was deleted, and by whom."""

from podwake.explain import format
from podwake.explain.actors import who_deleted
from podwake.explain.answer import Fact, QueryContext, fact
from podwake.kinds.base import Object
from podwake.model.past import Where


def deletion(context: QueryContext, thing: Object) -> tuple[str, list[Fact]]:
    """Such as `was deleted 3m ago by X`, and facts: the deletion, then any audited call."""

    (track,) = context.past.tracks(Where(type(thing), uids=[thing.uid]))
    asked = track.deletion
    assert asked, "it has been deleted"
    found = who_deleted(context.past, asked)
    by = f" by {found.actor}" if found.confidence == "observed" else ""
    facts = [fact(asked, "it was deleted"), *([found.fact()] if found.call else [])]
    return f"was deleted {format.ago(asked.when, context.now)}{by}", facts
