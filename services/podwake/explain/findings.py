"""Where the cluster has disagreed with the controllers for long."""

from msgspec import Struct

from podwake.explain.answer import Coverage, QueryContext, coverage
from podwake.kinds.base import Object
from podwake.model.past import FOREVER, StoredFinding, Where


class Findings(Struct):
    findings: list[StoredFinding]
    more: bool
    coverage: Coverage | None
    """None where history does not run, as findings do not depend on it."""


def findings(
    context: QueryContext, where: Where[Object], since: float | None, limit: int
) -> Findings:
    """The open ones, and any closed after `since`. A limit of 0 is none."""
    found = context.past.findings(where, since or FOREVER, limit + 1 if limit else None)
    covered = coverage(context, since) if context.past.extent().begins_at else None
    return Findings(found[: limit or None], 0 < limit < len(found), covered)
