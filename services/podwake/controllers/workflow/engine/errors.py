"""How evaluation fails. Messages can quote a spec, so they go only into the Workflow object."""


class Invalid(Exception):
    """Something cannot run as written. It fails the step that meets it, or the whole spec."""


class Abort(Exception):
    """The workflow as a whole cannot go on, not even to its exit handler."""
