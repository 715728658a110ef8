"""Recognises the objects with which an enforcing podwake detects the built-in controllers."""

from podwake.kinds.base import CANARY_LABEL, Object

CANARY = "podwake-canary"


def is_canary(obj: Object) -> bool:
    """No controller writes its status. The label alone could be copied to a real object."""
    return obj.name == CANARY and CANARY_LABEL in obj.labels
