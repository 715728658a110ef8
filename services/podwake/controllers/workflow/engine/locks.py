"""`synchronization`: mutexes and semaphores, shared by the workflows of one namespace and instance.

A lock is recorded in the `status.synchronization` of those that hold it, and on the pods that run
under it (`lock_holders`). A workflow or node takes all of its locks at once, in three passes:

1. It joins the controller's queues (`lock_queue`), which decide whose turn it is.
2. When its turn comes it *reserves* the locks: it is saved as a holder, but goes on waiting.
3. It lists both records from the API server. If no lock has too many holders it starts, and
   otherwise it gives up its reservation and queues again.

Safety rests on the last two alone. Of any set of holders, the one whose reservation was saved last
sees all the others in its list. So the queues may be stale, and two workers may act at once.
"""

import re
from collections import Counter
from typing import cast

from podwake.controllers.workflow.engine import lock_holders, lock_state, meter, names
from podwake.controllers.workflow.engine.cleanup import locked_until
from podwake.controllers.workflow.engine.cluster_state import LOCK_HOLDERS, ObservedPod, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.lock_state import Place
from podwake.controllers.workflow.engine.nodes import PENDING, RUNNING
from podwake.controllers.workflow.engine.spec import unsupported
from podwake.controllers.workflow.engine.spec.locks import Mutex, Semaphore, Synchronization
from podwake.controllers.workflow.engine.substitution import Scope
from podwake.kinds.times import stamp

_MOST = 32
_SETTLE = 2.0
"""How long a worker is given to learn of a namespace's other holders and waiters."""
_RECHECK_LIMIT = 15.0
"""ConfigMaps are not watched, so the first in a semaphore's queue reads its limit this often."""
_RECHECK_PODS = 2.0
"""The queues know nothing of a pod that has outlasted its holder, so a waiter looks this often."""


class Locks(Feature):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._workflow = evaluator.holder
        # Whoever may edit the workflow can write any lock into its status, and the queues are
        # shared with other namespaces.
        own = f"{evaluator.metadata['namespace']}/"
        saved = lock_state.holders_in(evaluator.status)
        self._holding = {lock: holders for lock, holders in saved.items() if lock.startswith(own)}
        evaluator.lock_holders = self._holding
        self._saved = {(lock, one) for lock, some in self._holding.items() for one in some}
        self._saved_holders = {holder for _, holder in self._saved}
        self._inherited = lock_state.STATUS in evaluator.status
        self._use = evaluator.lock_use
        self._waiters: Counter[str] = Counter()
        self._blocked: dict[str, str] = {}
        """By holder, the lock that it has been told to wait for in this pass."""
        self._admitted: list[str] = []
        self._in_use: set[str] = set()
        """The holders under which a finished step's pod may still run."""
        self._noted = 0
        self._pods_in_the_way: dict[str, str] = {}
        """By lock, a pod that has outlasted its holder."""

    def check_workflow(self) -> None:
        self._check(self.evaluator.spec.synchronization, "spec")

    def check_template(self, resolved: ResolvedTemplate) -> None:
        self._check(resolved.template.synchronization, resolved.where)

    def before_walk(self) -> bool:
        evaluator, status = self.evaluator, self.evaluator.status
        for seen in evaluator.observed.values() if self._holding else ():
            self._note_use(seen)
        wanted, pending = evaluator.spec.synchronization, status["phase"] == PENDING
        if not pending and (
            not wanted or not wanted.locks or self._workflow in self._saved_holders
        ):
            return True
        evaluator.end_if_interrupted()
        lock = self._acquire(self._workflow, wanted, evaluator.globals.scope) if wanted else ""
        status["phase"] = evaluator.metadata["labels"][names.PHASE] = PENDING if lock else RUNNING
        status.pop("message", None)
        if lock:
            status["message"] = self._message(lock, self._workflow)
            if not evaluator.nodes.by_id:
                del status["startedAt"]
        return not lock

    def admit(self, execution: Execution) -> bool:
        node, call, target, scope, new = execution
        evaluator, wanted = self.evaluator, target.template.synchronization
        # The attempts of a Retry node run under its locks.
        if not wanted or not wanted.locks or call.attempt is not None:
            return True
        holder = f"{self._workflow}/{node.id}"
        if not new and not node.waiting and (node.type == "Pod" or holder in self._saved_holders):
            return True
        if evaluator.interrupt(node, call.in_handler):
            return False
        # A node that waits takes no slot of `parallelism`, or it could starve the lock's holder.
        if node.waiting and holder not in self._blocked and evaluator.must_wait(call, node.type):
            return False
        if lock := self._blocked.get(holder) or self._acquire(holder, wanted, scope):
            evaluator.nodes.wait(node, lock, self._message(lock, holder))
            return False
        evaluator.nodes.wait(node, "", "")
        node.started_at = stamp(evaluator.now)
        self._admitted.append(node.id)
        return True

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        evaluator, use = self.evaluator, self._use
        self._note_newly_finished()
        for id_ in evaluator.pod_requests.keys() & self._admitted:  # it has never had a pod
            evaluator.pod_requests[id_] = evaluator.pod_requests[id_]._replace(new=True)
        for lock, holders in self._holding.items():
            if kept := [holder for holder in holders if self._keeps(holder)]:
                use.holding[lock] = kept
            if kept != holders and self._waiters:
                evaluator.wake_at = evaluator.now
        created = evaluator.metadata.get("creationTimestamp", "")
        use.rank = -evaluator.spec.priority, created, evaluator.name
        use.waiting = dict(self._waiters)
        waiting = {lock: self._holders(lock) for lock in self._waiters}
        evaluator.status.pop(lock_state.STATUS, None)
        evaluator.metadata["labels"].pop(names.HOLDS_LOCK, None)
        if use.holding or waiting:
            evaluator.status[lock_state.STATUS] = lock_state.as_status(use.holding, waiting)
        if use.holding:
            evaluator.metadata["labels"][names.HOLDS_LOCK] = "true"
        return not (use.holding and self._in_use)  # ending would release the locks

    def _acquire(self, holder: str, wanted: Synchronization, scope: Scope) -> str:
        """Take the next step toward the locks. Returns one that must be waited for, if any."""
        evaluator = self.evaluator
        limits = dict(self._resolve(lock, scope) for lock in wanted.locks)
        self._use.limits |= limits
        if all((lock, holder) in self._saved for lock in limits):
            others = self._census().others
            taken = {k: len(others.get(k, ())) + len(self._own(k)) + self._pods(k) for k in limits}
            full = [k for k, n in limits.items() if taken[k] > n]
            if not full:
                self._saved_holders.add(holder)
                return ""
            for lock in limits:
                self._holding[lock].remove(holder)
            self._use.not_before[full[0]] = evaluator.now + _SETTLE
            evaluator.due(evaluator.now + _SETTLE)
        else:
            for lock in self._holding if holder in self._saved_holders else ():  # a name changed
                self._holding[lock] = [other for other in self._holding[lock] if other != holder]
            if not (full := [k for k, n in limits.items() if not self._has_turn(k, n)]):
                for lock in limits:
                    self._holding.setdefault(lock, []).append(holder)
                evaluator.wake_at = evaluator.now
        if full:
            self._waiters.update(limits.keys())
        return self._blocked.setdefault(holder, (full or [*limits])[0])

    def _has_turn(self, lock: str, limit: int) -> bool:
        evaluator = self.evaluator
        if (place := evaluator.cluster.lock_places.get(lock)) is None:
            new_worker = self._inherited and not evaluator.cluster.lock_use_known
            evaluator.wake_at = min(evaluator.wake_at, evaluator.now + _SETTLE * new_worker)
            return False
        ahead = place.ahead + self._waiters[lock]
        if not ahead and lock.split("/")[1] == "ConfigMap":
            evaluator.due(evaluator.now + _RECHECK_LIMIT)
        room = limit - len(self._holders(lock)) - ahead
        if not evaluator.due(place.not_before) or room <= 0:
            return False
        # Once a reservation has failed, look before making another, as each costs two writes.
        if place.not_before and self._pods(lock) >= room:
            return evaluator.due(evaluator.now + _RECHECK_PODS)
        return True

    def _census(self) -> lock_holders.Census:
        return cast(lock_holders.Census, self.evaluator.cluster.resource(LOCK_HOLDERS))

    def _pods(self, lock: str) -> int:
        """How many earlier holders of the lock have a pod that may still run."""
        if pods := self._census().pods.get(lock, ()):
            self._pods_in_the_way[lock] = min(pods)
        return len(pods)

    def _note_use(self, seen: ObservedPod) -> None:
        evaluator = self.evaluator
        node = evaluator.nodes.by_id.get(seen.pod.workflow_node)
        if node and not evaluator.due(locked_until(node, seen)):
            self._in_use.update(lock_holders.above(node, evaluator.nodes, self._workflow))

    def _note_newly_finished(self) -> None:
        finished = self.evaluator.nodes.newly_finished
        for node in finished[self._noted :] if self._holding else ():
            if seen := self.evaluator.observed.get(node.id):
                self._note_use(seen)
        self._noted = len(finished)

    def _holders(self, lock: str) -> list[str]:
        place = self.evaluator.cluster.lock_places.get(lock, Place((), 0, 0))
        meter.tick()
        return [*place.holders, *self._own(lock)]

    def _own(self, lock: str) -> list[str]:
        """This workflow's holders of the lock, with those that have only reserved it."""
        return [holder for holder in self._holding.get(lock, ()) if not self._has_finished(holder)]

    def _has_finished(self, holder: str) -> bool:
        self._note_newly_finished()
        node = self.evaluator.nodes.by_id.get(holder.rpartition("/")[2])
        kept = holder == self._workflow or holder in self._in_use
        return not kept and (node is None or node.finished)

    def _keeps(self, holder: str) -> bool:
        """A reservation lapses in a pass that does not ask for it, as under `suspend`."""
        if holder == self._workflow or self._has_finished(holder):
            return holder == self._workflow
        node = self.evaluator.nodes.by_id[holder.rpartition("/")[2]]
        return not node.waiting or holder in self._blocked

    def _message(self, lock: str, holder: str) -> str:
        if pod := self._pods_in_the_way.get(lock):
            return f"Waiting for {lock} lock. The pod {pod} of an earlier holder may still run"
        limit = self._use.limits[lock]
        free = max(0, limit - sum(other != holder for other in self._holders(lock)))
        return f"Waiting for {lock} lock. Lock status: {free}/{limit}"

    def _resolve(self, lock: Mutex | Semaphore, scope: Scope) -> tuple[str, int]:
        """The lock's name and limit."""
        namespace = self.evaluator.metadata["namespace"]
        if scope.text(lock.namespace) not in ("", namespace):
            raise unsupported("synchronization: a lock in another namespace")
        if isinstance(lock, Mutex):
            if not (name := scope.text(lock.name)):
                raise Invalid("synchronization: a mutex needs a name")
            return f"{namespace}/Mutex/{name}", 1
        ref = lock.config_map_key_ref
        name, key = scope.text(ref.name), scope.text(ref.key)
        found = self.evaluator.cluster.resource(ResourceRef("ConfigMap", name))
        if found is None:
            raise Invalid(f"synchronization: ConfigMap '{name}' not found")
        limit = (found.get("data") or {}).get(key, "").strip()
        if not re.fullmatch("[0-9]{1,9}", limit):
            raise Invalid(f"synchronization: key '{key}' of ConfigMap '{name}' is not a number")
        return f"{namespace}/ConfigMap/{name}/{key}", int(limit)

    def _check(self, wanted: Synchronization | None, where: str) -> None:
        if wanted and len(wanted.locks) > _MOST:
            raise Invalid(f"{where}.synchronization has more than {_MOST} locks")
        for lock in wanted.locks if wanted else ():
            if isinstance(lock, Mutex) and lock.database:
                raise unsupported(f"{where}.synchronization: a database lock")
            own = ("", self.evaluator.metadata["namespace"])
            if lock.namespace not in own and "{{" not in lock.namespace:
                raise unsupported(f"{where}.synchronization: a lock in another namespace")
