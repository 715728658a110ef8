"""Decides whose turn it is to take a lock. It is not what makes a lock safe: see `engine.locks`.

A lock's name can echo a parameter, so the log does not hold it. The queues are built from the
workflows' saved plans instead. All the workflows of a namespace are in one partition.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable

from podwake.controllers.workflow.engine.lock_state import LockUse, Place


class LockQueues:
    def __init__(self, wake: Callable[[str], None]) -> None:
        """`wake` is given the UID of a workflow whose turn may have come."""
        self._wake = wake
        self._uses: dict[str, LockUse] = {}
        self._users: defaultdict[str, dict[str, LockUse]] = defaultdict(dict)
        """By lock and UID, the workflows that hold it or wait for it."""
        self._not_before: dict[str, float] = {}
        self._limits: dict[str, int] = {}
        self._held_back: dict[str, float] = {}

    def places(self, uid: str) -> dict[str, Place]:
        """Where the workflow stands for each lock that it holds or waits for."""
        places = {}
        own = self._uses.get(uid, LockUse())
        for lock in _locks(own):
            others = [use for other, use in self._users[lock].items() if other != uid]
            holders = sorted(holder for use in others for holder in use.holding.get(lock, ()))
            ahead = sum(use.waiting.get(lock, 0) for use in others if use.rank < own.rank)
            held_back = self._held_back.get(lock.partition("/")[0], 0)
            places[lock] = Place(holders, ahead, max(self._not_before.get(lock, 0), held_back))
        return places

    def update(self, uid: str, use: LockUse) -> None:
        """Take in a saved plan. An empty `use` removes the workflow."""
        old = self._uses.pop(uid, LockUse())
        if _locks(use):
            self._uses[uid] = use
        for lock in _locks(old) | _locks(use):
            users, limit = self._users[lock], self._limits.get(lock, 1)
            users.pop(uid, None)
            if lock in _locks(use):
                users[uid] = use
                self._limits[lock] = use.limits.get(lock, limit)
            if lock in use.not_before:
                self._not_before[lock] = use.not_before[lock]
            if not users:
                del self._users[lock], self._limits[lock]
                self._not_before.pop(lock, None)
            elif _part(old, lock) != _part(use, lock) or limit != self._limits[lock]:
                # A holder that begins to wait too has seen a place that may since have changed.
                self._wake_next(lock, "" if lock in old.holding.keys() - old.waiting else uid)

    def leave(self, uid: str, not_before: float) -> None:
        """Remove a workflow. With `not_before`, its locks go to nobody until then."""
        held = self._uses.get(uid, LockUse()).holding if not_before else ()
        self.update(uid, LockUse(not_before=dict.fromkeys(held, not_before)))

    def hold_back(self, namespace: str, until: float) -> None:
        """Give out none of the namespace's locks before that time."""
        if until > self._held_back.get(namespace, 0):
            self._held_back[namespace] = until

    def expire(self, past: float) -> None:
        self._held_back = {name: at for name, at in self._held_back.items() if at > past}

    def _wake_next(self, lock: str, but: str) -> None:
        """The first waiter is woken even if there is no room, as it is to watch the limit."""
        users = self._users[lock]
        free = self._limits[lock] - sum(len(use.holding.get(lock, ())) for use in users.values())
        waiting = ((use.rank, uid) for uid, use in users.items() if lock in use.waiting)
        for _, uid in heapq.nsmallest(max(free, 1), waiting):
            if uid != but:
                self._wake(uid)


def _locks(use: LockUse) -> set[str]:
    return use.holding.keys() | use.waiting.keys()


def _part(use: LockUse, lock: str) -> object:
    return use.rank, use.holding.get(lock), use.waiting.get(lock)
