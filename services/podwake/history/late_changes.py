"""When a change happened that ingest saw late, between its `since` and its `at`."""

from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.model.view import Change


def own_time(change: Change) -> float | None:
    """The time that the object gives for the change. Tenants write some, so it must be in range."""
    old, new = change.old, change.new
    if new.terminating and old and not old.terminating:
        at = new.deletion_requested_at
    elif change.deleted:
        return None
    elif old is None:
        at = new.created_at
    elif isinstance(new, Event) and isinstance(old, Event) and new.last_at != old.last_at:
        at = new.last_at
    elif isinstance(new, Pod) and isinstance(old, Pod) and new.ready != old.ready:
        at = new.ready_at
    else:
        return None
    # The API server rounds times down to the second.
    return max(at, change.since) if change.since - 1 < at <= change.at else None


def earliest(change: Change) -> float:
    """The start of its range, which is never before the creation or the deletion's request."""
    new = change.new
    asked_at = new.deletion_requested_at if change.deleted else 0
    return max([change.since, *(at for at in (new.created_at, asked_at) if at < change.at)])
