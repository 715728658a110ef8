"""The API server's audit log: an account of every request that does not rely on the caller."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        # A watch is logged when it starts, so that open ones count too.
        {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True, slots=True)
class Request:
    time: datetime
    user: str
    user_agent: str
    verb: str
    resource: str  # "pods", "pods/status", or "" for a path such as /readyz
    namespace: str
    name: str
    code: int

    @property
    def is_write(self) -> bool:
        return self.verb not in {"get", "list", "watch"}


def read(log: Path) -> list[Request]:
    *complete_lines, _ = log.read_bytes().split(b"\n")
    return [_parse(line) for line in complete_lines]


def _parse(line: bytes) -> Request:
    entry = json.loads(line)
    target = entry.get("objectRef", {})
    return Request(
        time=datetime.fromisoformat(entry["requestReceivedTimestamp"]),
        user=entry["user"].get("username", ""),
        user_agent=entry.get("userAgent", ""),
        verb=entry["verb"],
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=entry.get("responseStatus", {}).get("code", 0),
    )
