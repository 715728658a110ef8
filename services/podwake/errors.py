"""The errors that reach a user. Their text is one line, and never holds a secret."""


class PodwakeError(Exception):
    """Names a cause and its fix. Raised as it is, waiting will not help."""


class Outage(PodwakeError):
    """A server cannot be used just now. It fails a start; a running service waits it out."""
