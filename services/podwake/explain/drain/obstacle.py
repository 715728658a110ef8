"""A budget in a drain's way."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Fact
from podwake.explain.drain import owners
from podwake.explain.drain.advice import Fix
from podwake.explain.placement.records import Records
from podwake.kinds.budget import arithmetic
from podwake.model.eviction import Prediction

Verdict = Literal["blocked", "uncertain", "waiting", "paced", "clear"]
"""The worst comes first."""
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
PASSING = ("paced", "clear")
SHOWN = 10


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="clear")


class Unhealthy(Struct):
    name: str
    uid: str
    node: str
    state: str


class Diagnosis(NamedTuple):
    verdict: Verdict
    problem: str
    explanation: str
    fix: Fix = Fix()
    unhealthy: Sequence[Unhealthy] = ()


class Obstacle(Struct, kw_only=True):
    namespace: str
    budgets: list[str]
    budget_uids: list[str]
    pods: list[str]
    """The pods on the drained nodes that it holds back."""
    workloads: list[str]
    refused: bool
    """True if they are refused now. False if only after earlier evictions use the budget up."""
    verdict: Verdict
    problem: str
    explanation: str
    arithmetic: str
    unhealthy: list[Unhealthy]
    waiting_helps: bool
    fix: str
    command: str
    """A kubectl command that applies the fix, or empty."""

    @property
    def title(self) -> str:
        return f"{self.namespace}/{' and '.join(self.budgets)}"

    def facts(self) -> list[Fact]:
        held = "refuses" if self.refused else "holds back"
        pods = f"{held} {format.listed(self.pods, SHOWN)} ({format.listed(self.workloads)})"
        facts = [*map(Fact, (pods, self.arithmetic, self.explanation))]
        facts += [
            Fact(f"used up by {p.name} on {p.node or 'no node'}: {p.state}", uid=p.uid)
            for p in self.unhealthy[:SHOWN]
        ]
        if more := self.unhealthy[SHOWN:]:
            facts.append(Fact(f"used up by {len(more)} more"))
        if self.verdict != "uncertain":
            facts.append(Fact("waiting helps" if self.waiting_helps else "waiting will not help"))
        fixes = ("fix", self.fix), ("run", self.command)
        return facts + [Fact(f"{label}: {text}") for label, text in fixes if text]


def obstacle(records: Records, group: Sequence[Prediction], diagnosis: Diagnosis) -> Obstacle:
    budgets = group[0].budgets
    return Obstacle(
        namespace=budgets[0].namespace,
        budgets=[budget.name for budget in budgets],
        budget_uids=[budget.uid for budget in budgets],
        pods=sorted(one.pod.name for one in group),
        workloads=sorted({owners.workload_name(records, one.pod) for one in group}),
        refused=not group[0].charged,
        verdict=diagnosis.verdict,
        problem=diagnosis.problem,
        explanation=diagnosis.explanation,
        arithmetic="; and ".join(map(arithmetic, budgets)),
        unhealthy=list(diagnosis.unhealthy),
        waiting_helps=diagnosis.verdict in ("paced", "waiting"),
        fix=diagnosis.fix.text,
        command=diagnosis.fix.command,
    )
