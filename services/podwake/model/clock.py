"""Times that were read from another clock, or from this one before it was set back."""

TOLERANCE = 2.0
"""By how many seconds two clocks may differ before one of them counts as wrong."""


def in_future(at: float, now: float) -> bool:
    return at > now + TOLERANCE


def clock_problem(host: str, offset: float, reference: str = "Postgres") -> str:
    """Describe a clock that is `offset` seconds ahead of the reference's, if that is too far."""
    if abs(offset) <= TOLERANCE:
        return ""
    side = "ahead of" if offset > 0 else "behind"
    return f"the clock of {host} is {abs(offset):.0f}s {side} {reference}'s: synchronize them"
