"""Indexes that narrow down which labels a selector can match, and the reverse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from podwake.kinds.base import Requirement
from podwake.model.selectors import Selector

V = TypeVar("V")


def anchor(selector: Selector) -> Requirement | None:
    """A requirement that lists the values of a label, by which the selector can be looked up."""
    return next((one for one in selector if one.operator == "In"), None)


class ByLabels(Generic[V]):
    def __init__(self) -> None:
        self._all: list[V] = []
        self._with: defaultdict[tuple[str, str], list[V]] = defaultdict(list)

    def add(self, labels: Mapping[str, str], value: V) -> None:
        self._all.append(value)
        for label in labels.items():
            self._with[label].append(value)

    def candidates(self, selector: Selector | None) -> Iterable[V]:
        """All whose labels match, and perhaps others."""
        if selector is None:
            return ()
        options = [
            [self._with.get((one.key, value), []) for value in set(one.values)]
            for one in selector
            if one.operator == "In"
        ]
        fewest = min(options, key=lambda lists: sum(map(len, lists)), default=[self._all])
        return [value for values in fewest for value in values]


class BySelector(Generic[V]):
    def __init__(self) -> None:
        self._under: defaultdict[tuple[str, str] | None, list[V]] = defaultdict(list)

    def add(self, selector: Selector | None, value: V) -> None:
        if selector is not None:
            one = anchor(selector)
            for label in {(one.key, v) for v in one.values} if one else [None]:
                self._under[label].append(value)

    def candidates(self, labels: Mapping[str, str]) -> Iterator[V]:
        """All whose selectors match, and perhaps others."""
        for label in (None, *labels.items()):
            yield from self._under.get(label, ())
