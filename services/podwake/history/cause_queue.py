"""Which versions of a pod may show an ending or a restart, whose cause is then worked out."""

from podwake.kinds.pod import Pod
from podwake.model.past import SETTLED_AFTER
from podwake.model.view import Change
from podwake.store.bulk import Row

_LONGEST_BACK_OFF = 600
"""How long before a restart the container's previous run may have ended."""
_NEW = Pod(name="", uid="")


def row(change: Change, at: float, unwatched_since: float | None) -> Row | None:
    """A row of the table `cause_queue`, if the change calls for one."""
    old, new = change.old or _NEW, change.new
    if not isinstance(new, Pod) or not isinstance(old, Pod):
        return None
    restarted = new.restarts != old.restarts or (
        new.containers != old.containers and _restarts(new) != _restarts(old)
    )
    if not restarted and not change.deleted and _end(new) == _end(old):
        return None
    since = unwatched_since or change.since or at
    if old is _NEW:
        since = new.created_at
    elif restarted:
        since -= _LONGEST_BACK_OFF
    queued = {"uid": new.uid, "since": min(since, at), "at": at, "examined": False}
    if old.terminating and new.terminating and not restarted:
        # Its ending was queued when the deletion was asked for, and this can only revise that.
        queued |= {"examined": True, "due_at": at + SETTLED_AFTER}
    return queued


def _restarts(pod: Pod) -> int:
    return sum([container.restarts or 0 for container in pod.containers])


def _end(pod: Pod) -> tuple[bool, int, int]:
    return pod.terminal, pod.deletion_at, pod.deletion_grace
