"""History as one caller may see it. This is the only place where access to records is enforced.

A read that names a hidden namespace, or only hidden kinds, is `Denied`, whether or not anything is
there. Any other read is narrowed to the visible namespaces before it runs, so that limits, counts
and near matches are those of a cluster that has nothing else. A query that can do without some
evidence asks `sees` first, and must not take what it cannot see for absent.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product
from typing import Any, NoReturn, Protocol, TypeVar

from msgspec import structs

from podwake.errors import Denied
from podwake.explain import parse
from podwake.kinds.base import Detail, Object
from podwake.kinds.declaration import Kind, Scope
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.registry import KINDS
from podwake.model.audit import Call, Minute, RefusedEvictions
from podwake.model.causes import CauseCount, CauseFilter, StoredCause, Unexamined
from podwake.model.past import (
    FOREVER,
    Decision,
    Extent,
    Gap,
    Known,
    Past,
    Recording,
    StoredFinding,
    T,
    Track,
    Transition,
    Version,
    Where,
)
from podwake.model.roster import Roster
from podwake.model.selectors import Selector

V = TypeVar("V", bound=Object)

_SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:([^:]*):.*", re.DOTALL)
_HIDDEN_ACCOUNT = "a service account of another namespace"
_ACCOUNT_IN_TEXT = re.compile(r"system:serviceaccount:([^:\s]*):[\w.-]*")
_ONLY_NODES_TELL = frozenset(
    ("node-cordoned", "node-tainted", "node-failed", "node-removal", "node-maintenance")
) | {"node-reboot", "node-ineligible", "spot-interruption", "reported"}
"""The causes that only a node's record or Events show."""
_PODS_MAY_TELL = ("node-missing", "node-out-of-service", "node-shutdown")
"""The causes that are `observed` if the pod's own namespace has a record of them."""
_MASKED = (
    *product(sorted(_ONLY_NODES_TELL), ("observed", "inferred")),
    *product(_PODS_MAY_TELL, ("inferred",)),
)
"""The causes and confidences that are `unknown` to a caller who may not list nodes."""


class Rights(Protocol):
    """What Kubernetes lets a caller list. A review that fails raises."""

    def lists_everywhere(self, kind: str) -> bool: ...

    def lists_pods_in(self, namespaces: Collection[str]) -> set[str]:
        """Those of them in which it may."""


def sees_everything(rights: Rights) -> bool:
    wide = [kind.name for kind in KINDS.values() if kind.scope is not Scope.NAMESPACED]
    return all(map(rights.lists_everywhere, ("Pod", *wide)))


class ScopedPast:
    """A `Past`. Each method is listed here, so that one added there is denied until it is."""

    def __init__(self, past: Past, rights: Rights) -> None:
        self._past, self._rights = past, rights
        self._all_namespaces = rights.lists_everywhere("Pod")
        self._visible: list[str] | None = None
        self.narrowed = False
        """Whether a read of every namespace was limited to the visible ones."""

    def __getattr__(self, method: str) -> NoReturn:
        raise Denied("this needs permission to list pods, nodes, namespaces and volumes everywhere")

    def cluster(self) -> str:
        return self._past.cluster()

    def cluster_name(self) -> str:
        return self._past.cluster_name()

    def sees(self, kind: type[Object]) -> bool:
        if KINDS[kind.kind].scope is Scope.NAMESPACED:
            return self._all_namespaces
        return self._rights.lists_everywhere(kind.kind)

    def extent(self) -> Extent:
        return self._past.extent()

    def gaps(self, since: float, until: float) -> list[Gap]:
        return self._past.gaps(since, until)

    def recordings(self) -> list[Recording]:
        return self._past.recordings()

    def audited(self, since: float, until: float) -> list[Minute]:
        return self._past.audited(since, until)

    def rosters(self) -> dict[str, Roster]:
        """Workers are named after their pods, and their problems can name a namespace."""
        return {
            service: roster._replace(
                partitions=[p._replace(worker="", note=p.note and "?") for p in roster.partitions],
                workers=[w._replace(worker="", problem="") for w in roster.workers],
            )
            for service, roster in self._past.rosters().items()
        }

    def namespaces(self, where: Where[Object]) -> list[str]:
        return self._past.namespaces(self._narrow(where))

    def known(self, where: Where[Object], limit: int | None = None) -> list[Known]:
        return self._past.known(self._narrow(where), limit)

    def existing(
        self, where: Where[Object], since: float, until: float, skip: int, limit: int | None
    ) -> tuple[list[str], int]:
        return self._past.existing(self._narrow(where), since, until, skip, limit)

    def unready_pods(self, where: Where[Pod]) -> list[Pod]:
        return self._past.unready_pods(self._narrow(where))

    def neighbours(self, where: Where[Object], name: str) -> list[Known]:
        return self._past.neighbours(self._narrow(where), name)

    def states(
        self,
        where: Where[T],
        at: float = FOREVER,
        limit: int | None = None,
        selectors: Collection[Selector] = ((),),
    ) -> list[T]:
        return [*map(self._state, self._past.states(self._narrow(where), at, limit, selectors))]

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        found = self._past.tracks(self._narrow(where), since, until)
        return [Track([*map(self._version, track.versions)]) for track in found]

    def transitions(
        self, where: Where[Object], since: float, until: float, limit: int | None
    ) -> list[Transition]:
        found = self._past.transitions(self._narrow(where), since, until, limit)
        return [Transition(old and self._version(old), self._version(new)) for old, new in found]

    def decisions(self, where: Where[Object], since: float, until: float) -> list[Decision]:
        return self._past.decisions(self._narrow(where), since, until)

    def findings(
        self, where: Where[Object], open_since: float = FOREVER, limit: int | None = None
    ) -> list[StoredFinding]:
        return self._past.findings(self._narrow(where), open_since, limit)

    def calls(self, where: Where[Object], since: float, until: float) -> list[Call]:
        found = self._past.calls(self._narrow(where), since, until)
        return [structs.replace(call, **self._users(call)) for call in found]

    def refused_evictions(
        self, where: Where[Object], since: float, until: float, budget: str | None = None
    ) -> list[RefusedEvictions]:
        found = self._past.refused_evictions(self._narrow(where), since, until, budget)
        return [row._replace(**self._users(row)) for row in found]

    def causes(
        self, which: CauseFilter, limit: int | None, before: tuple[float, str] | None = None
    ) -> list[StoredCause]:
        return [*map(self._cause, self._past.causes(self._narrow_causes(which), limit, before))]

    def cause_counts(self, which: CauseFilter) -> list[CauseCount]:
        return self._past.cause_counts(self._narrow_causes(which))

    def unexamined(self, which: CauseFilter, limit: int) -> Unexamined:
        return self._past.unexamined(self._narrow_causes(which), limit)

    def _narrow_causes(self, which: CauseFilter) -> CauseFilter:
        if not self.sees(Node):
            if which.cause in _ONLY_NODES_TELL:
                raise Denied(f"the cause {which.cause} needs permission to list nodes")
            which = replace(which, masked=_MASKED, first_link_only=which.cause in _PODS_MAY_TELL)
        where = Where(Pod, which.namespaces, nodes=[which.node] if which.node else None)
        return replace(which, namespaces=self._narrow(where).namespaces)

    def _cause(self, row: StoredCause) -> StoredCause:
        """History worked it out with every right, so its name and sentence may tell too much."""
        masked = (row.cause, row.confidence) in _MASKED
        roots = any(one in _ONLY_NODES_TELL or one in _PODS_MAY_TELL for one in row.chain[1:])
        quotes_node = masked or roots or row.cause == "taint"
        if masked and not self.sees(Node):
            row = structs.replace(row, cause="unknown", confidence="unknown")
        if (quotes_node and not self.sees(Node)) or (
            row.cause == "preemption" and not self.sees(Pod)
        ):
            did = "restarted" if row.restart else "ended"
            summary = f"{did}; `why pod` tells as much of the cause as you may see"
            return structs.replace(row, chain=[row.cause], actor=None, summary=summary)

        def shown(account: re.Match[str]) -> str:
            return account[0] if self._sees_account_in(account[1]) else _HIDDEN_ACCOUNT

        actor = row.actor and _ACCOUNT_IN_TEXT.sub(shown, row.actor)
        return structs.replace(row, actor=actor, summary=_ACCOUNT_IN_TEXT.sub(shown, row.summary))

    def _sees_account_in(self, namespace: str) -> bool:
        """Every cluster has kube-system, so that name tells nothing."""
        return namespace == "kube-system" or self._sees_all([namespace])

    def _narrow(self, where: Where[T]) -> Where[T]:
        asked = [kind for kind in KINDS.values() if issubclass(kind.record, where.kind)]
        if not (kinds := [kind for kind in asked if self._may_read(kind, where)]):
            raise Denied(f"this needs permission to list {asked[0].plural}")
        where = replace(where, kind=tuple(kind.record for kind in kinds))
        if self._all_namespaces or all(kind.scope is not Scope.NAMESPACED for kind in kinds):
            return where
        if where.namespaces is not None:
            if hidden := set(where.namespaces) - self._among(where.namespaces):
                raise self._denied(min(hidden))
            return where
        if where.nodes is not None and where.owners is None:
            # With only some of a node's pods, a blocked drain would seem to go through.
            raise Denied("a node's pods need permission to list pods in every namespace")
        if where.uids is not None or where.owners is not None or where.names is not None:
            return replace(where, namespaces=self._among(self._past.namespaces(where)))
        if self._visible is None:
            self._visible = sorted(self._among(self._past.namespaces(Where(Object))))
        self.narrowed = True
        wide = any(kind.scope is not Scope.NAMESPACED for kind in kinds)
        return replace(where, namespaces=[name for name in self._visible if name or wide])

    def _denied(self, namespace: str) -> Denied:
        near = parse.resembling(namespace, self._past.namespaces(Where(Object)))
        visible = self._among(near)
        hint = next((f": did you mean {name}?" for name in near if name in visible), "")
        return Denied(f"this needs permission to list pods in namespace {namespace}{hint}")

    def _may_read(self, kind: Kind[Any], where: Where[Object]) -> bool:
        if kind.scope is Scope.NAMESPACED or self._rights.lists_everywhere(kind.name):
            return True
        # A Namespace, asked for by name, is part of its own past.
        names = where.names if where.kind is kind.record else None
        return kind.scope is Scope.NAMESPACE and names is not None and self._sees_all(names)

    def _among(self, namespaces: Iterable[str]) -> set[str]:
        """The visible ones. The empty one holds cluster-scoped objects, which go by their kinds."""
        names = set(namespaces)
        return (names & {""}) | self._rights.lists_pods_in(names - {""})

    def _sees_all(self, namespaces: Collection[str]) -> bool:
        return self._all_namespaces or self._among(namespaces) == set(namespaces)

    def _version(self, version: Version[V]) -> Version[V]:
        state = self._state(version.state)
        return version if state is version.state else structs.replace(version, state=state)

    def _state(self, state: V) -> V:
        """A Preempted Event names the preemptor, which may be in any namespace."""
        if self._all_namespaces or not isinstance(state, Event):
            return state
        preempted = state.reason == "Preempted"
        if not (preempted or state.related_name or state.related_uid):
            return state
        if self.known(Where(Object, uids=[state.related_uid]), 1):
            return state
        details = state.details
        if preempted and details:
            details = tuple(Detail(detail.category) for detail in details)
        return structs.replace(
            state, related_kind="", related_name="", related_uid="", details=details
        )

    def _users(self, call: Call | RefusedEvictions) -> dict[str, Any]:
        """The fields to replace."""
        changes: dict[str, Any] = {}
        for field in "username", "impersonated":
            account = _SERVICE_ACCOUNT.fullmatch(getattr(call, field))
            if account and not self._sees_account_in(account[1]):
                changes |= {field: _HIDDEN_ACCOUNT, "user_agent": ""}
        return changes
