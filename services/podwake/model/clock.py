"""Times that were read from another clock, or from this one before it was set back."""

TOLERANCE = 2.0
"""By how many seconds two clocks may differ before one of them counts as wrong."""


def in_future(at: float, now: float) -> bool:
    return at > now + TOLERANCE
