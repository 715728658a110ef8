"""How soon a workflow's next pass is. What a pass does follows from state alone.

A pass costs in proportion to the whole workflow, so one for every pod would be quadratic. While
other pods are still at work, the next pass waits a multiple of what the last one cost.
"""

import math

_AFTER_OUTCOME = 3
_AFTER_PROGRESS = 10
_PROGRESS_LINGERS = 0.25
"""A pod that ends this soon after the pass that started it is never written as Running."""
_LONGEST_PAUSE = 10.0


class Pacing:
    def __init__(self) -> None:
        self.news = (0, 0)
        """How many times `outcome` and `progress` have been called."""
        self._handled = self.news
        self._timer = math.inf
        self._began_at = self._ended_at = 0.0

    def outcome(self) -> None:
        """Something has happened that may end a node."""
        self.news = self.news[0] + 1, self.news[1]

    def progress(self) -> None:
        """Something has happened that changes only what the workflow's status shows."""
        self.news = self.news[0], self.news[1] + 1

    def passed(self, news: tuple[int, int], began_at: float, now: float, wake_at: float) -> None:
        """A pass has ended, which began when `self.news` was `news`."""
        self._handled, self._timer, self._began_at, self._ended_at = news, wake_at, began_at, now

    def due_at(self, busy: bool, backlog: bool = False) -> float:
        """With a `backlog` of pods to create, what a pass starts would only queue behind them."""
        cost, pause = self._ended_at - self._began_at, math.inf
        if self.news[0] != self._handled[0]:
            times = _AFTER_PROGRESS if backlog else _AFTER_OUTCOME
            pause = min(times * cost, _LONGEST_PAUSE) if busy else 0
        elif self.news[1] != self._handled[1]:
            pause = min(max(_AFTER_PROGRESS * cost, _PROGRESS_LINGERS), _LONGEST_PAUSE)
        return min(self._timer, self._ended_at + pause)
