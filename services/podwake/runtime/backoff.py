"""How long a key waits after a failed call."""

_FIRST = 0.02
MAX_BACKOFF = 4.0


def backoff(failures: int, retry_after: float = 0) -> float:
    """It doubles with each failure in a row, but is never less than the server asked for."""
    return max(retry_after, min(_FIRST * 2.0 ** min(failures, 16), MAX_BACKOFF))
