"""What two runs of a scenario must agree on, whichever kubelet made them."""

import re
from itertools import groupby

_VARIES = re.compile(r"\([0-9a-f-]{36}\)|\d+(\.\d+)?([KMG]i)?")


def _text(message):
    return _VARIES.sub("N", message or "")


def outline(recording):
    """The pod's phases, how it stood in the end, and its Events; without numbers or uids."""
    status = recording.versions[-1]["status"]
    return {
        "phases": [phase for phase, _ in groupby(v["status"]["phase"] for v in recording.versions)],
        "reason": (status.get("reason"), _text(status.get("message"))),
        "conditions": {
            c["type"]: (c["status"], c.get("reason"), _text(c.get("message")))
            for c in status.get("conditions", ())
        },
        "events": {
            (e["type"], e["reason"], e["involvedObject"].get("fieldPath"), _text(e["message"]))
            for e in recording.events
            # A mount that is retried just as its pod is deleted fails with these words.
            if not e["message"].endswith("not registered")
        },
        # A real kubelet may remove an evicted pod's containers before it has read their ends.
        "containers": {} if status.get("reason") == "Evicted" else _containers(status, "state"),
    }


def last_states(recording):
    """How each container's previous run ended. A real kubelet sometimes loses this."""
    states = _containers(recording.versions[-1]["status"], "lastState")
    return {name: state for name, (state, *_) in states.items() if state}


def _containers(status, field):
    return {
        c["name"]: (_state(c[field]), c["ready"], c["started"], c["restartCount"] > 0)
        for c in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    }


def _state(state):
    return [
        (
            kind,
            s.get("reason"),
            s.get("exitCode"),
            _text(s.get("message")),
            bool(s.get("startedAt")),
        )
        for kind, s in state.items()
    ]
