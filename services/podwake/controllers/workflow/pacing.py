"""How soon a workflow's next pass is. What a pass does follows from state alone.

A pass costs in proportion to the whole workflow, so one for every pod would be quadratic. While
other pods are still at work, the next pass waits a multiple of what the last one cost.
"""

import math

_AFTER_OUTCOME = 3
_AFTER_PROGRESS = 10
_PROGRESS_LINGERS = 0.25
"""A pod that is over sooner than this is never written as Running."""
_LONGEST_PAUSE = 10.0


class Pacing:
    def __init__(self) -> None:
        self._outcome_at = self._progress_at = self._timer = math.inf
        self._began_at = self._ended_at = 0.0

    def outcome(self, now: float) -> None:
        """Something has happened that may end a node."""
        self._outcome_at = min(self._outcome_at, now)

    def progress(self, now: float) -> None:
        """Something has happened that is only for show."""
        self._progress_at = min(self._progress_at, now)

    def begin(self, now: float) -> None:
        """Until `end`, another pass stays due: this one may fail."""
        self._outcome_at = self._progress_at = math.inf
        self._timer, self._began_at = 0, now

    def end(self, now: float, wake_at: float) -> None:
        self._timer, self._ended_at = wake_at, now

    def due_at(self, busy: bool) -> float:
        def after(factor: int) -> float:
            cost = self._ended_at - self._began_at
            return self._ended_at + min(factor * cost, _LONGEST_PAUSE)

        return min(
            self._timer,
            max(self._outcome_at, after(_AFTER_OUTCOME if busy else 0)),
            max(self._progress_at + _PROGRESS_LINGERS, after(_AFTER_PROGRESS)),
        )
