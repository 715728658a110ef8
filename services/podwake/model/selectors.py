"""Label selectors, and an index that matches many of them against many pods."""

from collections.abc import Iterator, Mapping

from podwake.kinds.base import Requirement
from podwake.model.index import count, discard

Selector = tuple[Requirement, ...]
_Term = tuple[str, ...]
"""An index key: (namespace,), (namespace, label key) or (namespace, label key, value)."""

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}
_SIGNS = {"Gt": ">", "Lt": "<"}
"""Only a typed selector can have these operators."""


def valid(selector: Selector) -> bool:
    return all(_TAKES_VALUES.get(r.operator) == bool(r.values) for r in selector)


def matches(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    """As in Kubernetes, None matches nothing and an empty selector matches everything."""
    if selector is None:
        return False
    for r in selector:
        if r.operator in _SIGNS:
            if not _compares(r, labels.get(r.key, "")):
                return False
            continue
        holds = labels.get(r.key) in r.values if r.values else r.key in labels
        if holds != (r.operator == "In" or r.operator == "Exists"):
            return False
    return True


def _compares(r: Requirement, value: str) -> bool:
    if len(r.values) != 1 or not (value.isdecimal() and r.values[0].isdecimal()):
        return False
    return int(value) > int(r.values[0]) if r.operator == "Gt" else int(value) < int(r.values[0])


def render(selector: Selector) -> str:
    """The form that `kubectl -l` and the API's `labelSelector` take."""

    def one(r: Requirement) -> str:
        if not r.values:
            return r.key if r.operator == "Exists" else f"!{r.key}"
        if r.operator in _SIGNS:
            return f"{r.key}{_SIGNS[r.operator]}{r.values[0]}"
        if len(r.values) == 1:
            return f"{r.key}{'=' if r.operator == 'In' else '!='}{r.values[0]}"
        return f"{r.key} {r.operator.lower()} ({','.join(r.values)})"

    return ",".join(map(one, selector))


class Group:
    """The members with the same namespace and labels, and the selectors that match them."""

    __slots__ = ("labels", "members", "namespace", "selected_by")

    def __init__(self, namespace: str, labels: Mapping[str, str]) -> None:
        self.namespace = namespace
        self.labels = labels
        self.members: set[str] = set()
        self.selected_by: tuple[str, ...] = ()

    def key(self) -> _Term:
        return _group_key(self.namespace, self.labels)

    def terms(self) -> Iterator[_Term]:
        yield (self.namespace,)
        for key, value in self.labels.items():
            yield (self.namespace, key)
            yield (self.namespace, key, value)


def _group_key(namespace: str, labels: Mapping[str, str]) -> _Term:
    return (namespace, *labels, *labels.values())


class Matcher:
    """Tracks which selectors match which members (pods), as both are added and removed.

    Members with equal labels form a `Group`, which is matched once for all of them. Each selector
    is indexed under its rarest requirement. So a new group is tested only against the selectors
    that could match it, and a new selector only against the groups that it could match.
    """

    def __init__(self) -> None:
        self._groups: dict[_Term, Group] = {}
        self._groups_with: dict[_Term, set[Group]] = {}
        self._selectors: dict[str, tuple[Selector, list[_Term], set[Group]]] = {}
        self._selectors_at: dict[_Term, set[str]] = {}
        self.overlapping: dict[str, int] = {}
        """By selector, how many of its groups another selector matches too. Never zero."""

    def add(self, member: str, namespace: str, labels: Mapping[str, str]) -> Group:
        key = _group_key(namespace, labels)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = Group(namespace, labels)
            for term in group.terms():
                self._groups_with.setdefault(term, set()).add(group)
                for name in self._selectors_at.get(term, ()):
                    self._link(name, group)
        group.members.add(member)
        return group

    def group(self, namespace: str, labels: Mapping[str, str]) -> Group:
        """The group of a member that was added with these labels."""
        return self._groups[_group_key(namespace, labels)]

    def remove(self, member: str, namespace: str, labels: Mapping[str, str]) -> Group:
        group = self.group(namespace, labels)
        group.members.remove(member)
        if not group.members:
            del self._groups[group.key()]
            for term in group.terms():
                discard(self._groups_with, term, group)
            for name in group.selected_by:
                self._selectors[name][2].remove(group)
                if group.selected_by[1:]:
                    count(self.overlapping, name, -1)
        return group

    def select(self, name: str, namespace: str, selector: Selector | None) -> None:
        """Add or replace the selector called `name`. None or an invalid selector removes it."""
        if old := self._selectors.pop(name, None):
            for term in old[1]:
                discard(self._selectors_at, term, name)
            for group in old[2]:
                group.selected_by = tuple(n for n in group.selected_by if n != name)
                self._count_overlap(name, group.selected_by, -1)
        if selector is None or not valid(selector):
            return
        terms = self._rarest(namespace, selector)
        self._selectors[name] = (selector, terms, set())
        for term in terms:
            self._selectors_at.setdefault(term, set()).add(name)
            for group in self._groups_with.get(term, ()):
                self._link(name, group)

    def selected(self, name: str) -> Iterator[str]:
        if entry := self._selectors.get(name):
            for group in entry[2]:
                yield from group.members

    def _link(self, name: str, group: Group) -> None:
        selector, _, groups = self._selectors[name]
        if matches(selector, group.labels):
            groups.add(group)
            self._count_overlap(name, group.selected_by, 1)
            group.selected_by += (name,)

    def _count_overlap(self, name: str, others: tuple[str, ...], delta: int) -> None:
        if others:
            count(self.overlapping, name, delta)
        if len(others) == 1:
            count(self.overlapping, others[0], delta)

    def paired_with(self, name: str) -> set[str]:
        """The selectors that share a group with this one alone: it makes or ends their overlap."""
        groups = self._selectors[name][2] if name in self.overlapping else ()
        return {n for group in groups if len(group.selected_by) == 2 for n in group.selected_by}

    def _rarest(self, namespace: str, selector: Selector) -> list[_Term]:
        options: list[list[_Term]] = [
            [(namespace, r.key, value) for value in set(r.values)] or [(namespace, r.key)]
            for r in selector
            if r.operator in ("In", "Exists")
        ]

        def entries_under(terms: list[_Term]) -> int:
            indexes = (self._groups_with, self._selectors_at)
            return sum(len(index.get(term, ())) for index in indexes for term in terms)

        return min(options, key=entries_under, default=[(namespace,)])
