"""Writes the observing role's rules for the recorded kinds: `python -m podwake.kube.role`."""

import re
from pathlib import Path

from podwake.kinds.registry import KINDS

RBAC = Path(__file__).parents[1] / "deploy" / "rbac.yaml"
_GENERATED = re.compile(r"(?s)(  # BEGIN generated[^\n]*\n).*?(  # END generated)")


def regenerated(manifest: str) -> str:
    rules = ""
    for group in sorted({kind.group for kind in KINDS.values()}):
        resources = ", ".join(sorted(kind.plural for kind in KINDS.values() if kind.group == group))
        rule = f'apiGroups: ["{group}"], resources: [{resources}], verbs: [get, list, watch]'
        rules += f"  - {{{rule}}}\n"
    return _GENERATED.sub(rf"\1{rules}\2", manifest)


if __name__ == "__main__":
    RBAC.write_text(regenerated(RBAC.read_text()))
