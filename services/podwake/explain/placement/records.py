"""The cluster's objects at one time, each read when it is first needed, and only once.

A question about one node of a large cluster cannot afford to read every pod.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from podwake.explain.placement.demand import ATTACHMENTS, largest, requests
from podwake.explain.placement.labels import ByLabels, BySelector, anchor
from podwake.kinds.base import Object, Requirement
from podwake.kinds.namespace import Namespace
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.pod_spec import PodSpec, PodTerm
from podwake.kinds.quantities import Resources
from podwake.kinds.volume import Volume, VolumeClaim
from podwake.model import selectors
from podwake.model.past import Past, T, Where
from podwake.model.selectors import Selector

Wanted = tuple[str | None, Selector | None]
"""Pods by namespace, where None is every namespace, and by selector."""


class Records:
    def __init__(self, past: Past, at: float) -> None:
        self.past, self.at = past, at
        self._known: set[str] = set()
        self._on: defaultdict[str, list[Pod]] = defaultdict(list)
        self._labelled = ByLabels[Pod]()
        self._repelling = BySelector[tuple[PodTerm, Pod]]()
        self._read: set[tuple[str | None, ...]] = set()
        """Which pods are all here: by (node,), (namespace, "") or (namespace, key, value)."""
        self._complete = False
        self.spread_over: dict[object, tuple[set[str], set[str]]] = {}
        self.domains: dict[str, dict[str, list[Node]]] = {}
        """These two caches are shared among the clusters that have just the recorded nodes."""
        self._reserved: dict[str, tuple[PodSpec, Resources]] = {}
        self._by_uid: dict[str, Any] = {}
        self._in_namespace: dict[tuple[type[Object], str], dict[str, Any]] = {}
        self._volumes: dict[str, Volume | None] = {}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.past.states(Where(Node), self.at)}

    @cached_property
    def largest_node(self) -> Resources:
        """The most that any node has of each resource."""
        return largest(node.allocatable or {} for node in self.nodes.values())

    def read_all_pods(self, limit: int | None = None) -> bool:
        """False if there are more than that, some of which are then still unread."""
        pods = self.past.states(Where(Pod), self.at, limit and limit + 1)
        self._add(pods)
        self._complete = limit is None or len(pods) <= limit
        return self._complete

    def reserved(self, owner_uid: str, spec: PodSpec) -> Resources:
        """What a pod takes of its node. It is worked out once for an owner's like pods."""
        known = self._reserved.get(owner_uid)
        if known is None or known[0] != spec:
            attachments = {ATTACHMENTS: len(spec.claims) + spec.ephemeral_claims}
            known = self._reserved[owner_uid] = spec, requests(spec) | attachments
        return known[1]

    def read_pods_on(self, nodes: Iterable[str]) -> None:
        if not self._complete and (unread := [n for n in nodes if (n,) not in self._read]):
            self._add(self.past.states(Where(Pod, nodes=unread), self.at))
            self._read.update((name,) for name in unread)

    def pods_on(self, node: str) -> list[Pod]:
        """An empty name gives the pods that have no node yet."""
        self.read_pods_on((node,))
        return self._on.get(node, [])

    def read_pods_matching(self, wanted: Iterable[Wanted]) -> None:
        """Reads for many selectors at once, with one query for each label key."""
        unread: defaultdict[str, set[tuple[str | None, ...]]] = defaultdict(set)
        for namespace, selector in () if self._complete else wanted:
            if selector is None or not self._read.isdisjoint([(namespace, ""), (None, "")]):
                continue
            one = anchor(selector)
            parts = {(namespace, one.key, v) for v in one.values} if one else {(namespace, "")}
            if missing := {part for part in parts if part not in self._read}:
                unread[one.key if one else ""].update(missing)
        for key, some in unread.items():
            spaces = {part[0] for part in some}
            where = Where(Pod, None if None in spaces else [*filter(None, spaces)])
            values = tuple({str(part[-1]) for part in some})
            merged = (Requirement(key, "In", values),) if key else ()
            self._add(self.past.states(where, self.at, selectors=[merged]))
            self._read |= some

    def pods_matching(self, namespace: str | None, selector: Selector | None) -> list[Pod]:
        self.read_pods_matching([(namespace, selector)])
        return [
            pod
            for pod in self._labelled.candidates(selector)
            if namespace in (None, pod.namespace) and selectors.matches(selector, pod.labels)
        ]

    def repelling(self, labels: Mapping[str, str]) -> Iterator[tuple[PodTerm, Pod]]:
        """The anti-affinity terms that may match these labels, each with the pod that has it.

        A term whose topology is the hostname is among them once its node's pods have been read.
        """
        if not self._complete and () not in self._read:
            self._add(self.past.states(Where(Pod, repelling=True), self.at))
            self._read.add(())
        return self._repelling.candidates(labels)

    def term_selects(
        self, term: PodTerm, own_namespace: str, namespace: str, labels: Mapping[str, str]
    ) -> bool | None:
        """Whether a term of a pod in `own_namespace` selects a pod. None if that is not known."""
        if not selectors.matches(term.selector, labels):
            return False
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (own_namespace,))
        if namespace in term.namespaces or not term.namespace_selector:
            return True
        found = self._namespaces.get(namespace)
        return selectors.matches(term.namespace_selector, found.labels) if found else None

    def by_uid(self, kind: type[T], uids: Collection[str]) -> dict[str, T]:
        if unread := {uid for uid in uids if uid not in self._by_uid}:
            found = self.past.states(Where(kind, uids=unread), self.at)
            self._by_uid |= dict.fromkeys(unread) | {one.uid: one for one in found}
        return {uid: one for uid in uids if isinstance(one := self._by_uid[uid], kind)}

    def in_namespaces(self, kind: type[T], namespaces: Collection[str]) -> dict[str, dict[str, T]]:
        """By namespace and name."""
        if unread := {one for one in namespaces if (kind, one) not in self._in_namespace}:
            self._in_namespace |= {(kind, one): {} for one in unread}
            for found in self.past.states(Where(kind, unread), self.at):
                self._in_namespace[kind, found.namespace][found.name] = found
        return {one: self._in_namespace[kind, one] for one in namespaces}

    def everywhere(self, kind: type[T]) -> list[T]:
        found = self.past.states(Where(kind), self.at)
        for one in found:
            self._in_namespace.setdefault((kind, one.namespace), {})[one.name] = one
        return found

    def claims_of(self, pods: Iterable[Pod]) -> dict[str, list[tuple[VolumeClaim, Volume] | None]]:
        """By the pod's UID, each claim with its volume, or None if that is not on record."""
        named = [(pod, pod.spec.claims) for pod in pods if pod.spec and pod.spec.claims]
        spaces = self.in_namespaces(VolumeClaim, {pod.namespace for pod, _ in named})
        claims = {p.uid: [spaces[p.namespace].get(name) for name in names] for p, names in named}
        wanted = {claim.volume for own in claims.values() for claim in own if claim}
        if unread := {name for name in wanted if name not in self._volumes}:
            where = Where(Volume, names=unread)
            found = self.past.states(where, self.at) if self.past.sees(Volume) else []
            self._volumes |= dict.fromkeys(unread) | {v.name: v for v in found if not v.set_aside}
        return {
            uid: [(c, v) if c and (v := self._volumes[c.volume]) else None for c in own]
            for uid, own in claims.items()
        }

    @cached_property
    def _namespaces(self) -> dict[str, Namespace]:
        found = self.past.states(Where(Namespace), self.at) if self.past.sees(Namespace) else []
        return {one.name: one for one in found}

    def _add(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.uid not in self._known:
                self._known.add(pod.uid)
                self._on[pod.node].append(pod)
                self._labelled.add(pod.labels, pod)
                for term in pod.spec.pod_anti_affinity if pod.spec else ():
                    self._repelling.add(term.selector, (term, pod))


def wanted_by(term: PodTerm, own_namespace: str) -> list[Wanted]:
    """Pods that include all that the term selects."""
    if term.namespace_selector is not None:
        return [(None, term.selector)]
    return [(namespace, term.selector) for namespace in set(term.namespaces or [own_namespace])]
