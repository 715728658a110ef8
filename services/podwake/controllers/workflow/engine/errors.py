"""The engine's errors.

Their messages can quote the spec, which may hold secrets. So they are written to the Workflow
object only, never to podwake's log or database.
"""


class Invalid(Exception):
    """Part of the spec cannot run as written.

    During validation this fails the workflow. Later it ends only the affected node, in Error.
    """


class Ended(Exception):
    """The workflow ends before it has begun its work, so without its exit handler."""

    def __init__(self, phase: str, message: str) -> None:
        self.outcome = phase, message


class Abort(Exception):
    """The whole workflow must end in Error at once, without running its exit handler."""
