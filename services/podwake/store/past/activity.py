"""What controllers decided and found, and what the audit log tells."""

from podwake.kinds.base import Object
from podwake.model.audit import Call, Minute, RefusedEvictions
from podwake.model.past import FOREVER, Decision, StoredFinding, Where
from podwake.store import tables
from podwake.store.past.conditions import conditions
from podwake.store.past.reader import Parameters, Reader, columns, seconds

_DECISION = columns(tables.decisions, Decision._fields)
_CALL = columns(tables.audit_calls, Call.__struct_fields__)
_MINUTE = columns(tables.audit_minutes, Minute.__struct_fields__)
_FINDING = ", ".join(StoredFinding.__struct_fields__)


class ActivityReads(Reader):
    def decisions(self, where: Where[Object], since: float, until: float) -> list[Decision]:
        p = Parameters()
        query = f"""
            SELECT {_DECISION} FROM decisions WHERE {conditions("decisions", where, p)}
            AND at BETWEEN {p.time(since)} AND {p.time(until)} ORDER BY id"""
        return [Decision(*row) for row in self._rows(query, p)]

    def findings(
        self, where: Where[Object], open_since: float = FOREVER, limit: int | None = None
    ) -> list[StoredFinding]:
        p, wanted = Parameters(), "closed_at IS NULL"
        if open_since < FOREVER:
            wanted += f" OR closed_at > {p.time(open_since)}"
        query = f"""
            SELECT {_FINDING} FROM findings WHERE {conditions("findings", where, p)} AND ({wanted})
            ORDER BY closed_at IS NOT NULL, opened_at DESC"""
        return [StoredFinding(*row) for row in self._rows(query, p, limit, where.uids is not None)]

    def calls(self, where: Where[Object], since: float, until: float) -> list[Call]:
        p = Parameters()
        query = f"""
            SELECT {_CALL} FROM audit_calls WHERE {conditions("audit_calls", where, p)}
            AND at BETWEEN {p.time(since)} AND {p.time(until)} AND code NOT BETWEEN 400 AND 499
            ORDER BY at"""
        rows = self._rows(query, p)
        return [Call(**dict(zip(Call.__struct_fields__, row, strict=True))) for row in rows]

    def refused_evictions(
        self, where: Where[Object], since: float, until: float, budget: str | None = None
    ) -> list[RefusedEvictions]:
        p, alike = Parameters(), "namespace, name, username, impersonated, code, budget"
        query = f"""
            SELECT {alike}, max(user_agent), count(*), {seconds("min(at)")}, {seconds("max(at)")}
            FROM audit_calls WHERE {conditions("audit_calls", where, p)}
            AND verb = 'evict' AND code >= 400 AND at BETWEEN {p.time(since)} AND {p.time(until)}
            {"" if budget is None else f"AND budget = {p.add(budget)}"}
            GROUP BY {alike} ORDER BY max(at) DESC"""
        return [RefusedEvictions(*row) for row in self._rows(query, p)]

    def audited(self, since: float, until: float) -> list[Minute]:
        p = Parameters()
        query = f"""
            SELECT {_MINUTE} FROM audit_minutes
            WHERE minute > {p.time(since - 60)} AND minute <= {p.time(until)} ORDER BY minute"""
        return [Minute(*row) for row in self._rows(query, p, prepare=True)]
