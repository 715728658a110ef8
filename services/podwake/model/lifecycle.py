"""A table of legal moves between states."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import Generic, TypeVar

S = TypeVar("S", bound=Enum)


class IllegalMove(Exception):
    """The code tried a move that its lifecycle's table does not list."""


class Lifecycle(Generic[S]):
    def __init__(self, moves: Mapping[S, Collection[S]]) -> None:
        self._moves = moves

    def move(self, old: S, new: S) -> S:
        """Return `new`, if the table lets it follow `old`."""
        if new not in self._moves[old]:
            raise IllegalMove(f"{old} cannot become {new}")
        return new
