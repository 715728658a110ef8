"""Tells a child process that keeps crashing from one that was restarted once."""

from collections import deque

_CRASHES, _WITHIN = 3, 300.0
_RECOVERED_AFTER = 120.0


class Crashes:
    def __init__(self, child: str) -> None:
        self._child, self._code = child, 0
        self._times: deque[float] = deque(maxlen=_CRASHES)

    def ended(self, code: int, now: float) -> None:
        """`code` is negative for a signal, as in `subprocess`."""
        self._code = code
        self._times.append(now)

    def problem(self, now: float) -> str:
        times, code = self._times, self._code
        if len(times) < _CRASHES or times[-1] - times[0] > _WITHIN:
            return ""
        if now - times[-1] > _RECOVERED_AFTER:
            return ""
        how = f"on signal {-code}" if code < 0 else f"with exit code {code}"
        return f"{self._child} keeps ending, last {how}: see its log"


CRASHES: dict[str, Crashes] = {}
"""By the service of this process that has the child. Its heartbeat reports the problem."""
