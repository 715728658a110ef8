"""Judges a rolling replacement of nodes in given batches.

For each batch, its surge nodes are added, it is drained and deleted, and the rest of its new nodes
are added. Only the batch is cordoned, so a pod that an earlier batch moved may be on any node by
now, this batch's included. Each step is therefore judged with all such pods as rivals.

To judge hundreds of steps quickly, a run of steps is first judged as one, counting only on the
nodes that are there throughout. Only the budgets that fail this are judged on each half of the run.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from podwake.explain.drain import eviction
from podwake.explain.drain.assess import gone_after
from podwake.explain.drain.obstacle import Diagnosis, Obstacle, obstacle
from podwake.explain.drain.pace import Pace
from podwake.explain.drain.survey import Survey
from podwake.explain.placement.cluster import Cluster, new_node_like
from podwake.explain.placement.search import Effort, TooHard
from podwake.model.eviction import Prediction


class Trouble(NamedTuple):
    step: int
    obstacle: Obstacle


class Rolling:
    def __init__(
        self, survey: Survey, batches: Sequence[list[str]], surge: int, effort: Effort
    ) -> None:
        self._survey, self._batches, self._surge, self._effort = survey, batches, surge, effort
        self._new = {
            n: new_node_like(survey.records.nodes[n]) for n in self._nodes(0, len(batches))
        }

    def troubles(self) -> list[Trouble]:
        """For each open budget that may halt the plan, the first step at which it may."""
        end = len(self._batches)
        return self._judge(0, end, {group[0].budgets[0].uid for group in self._groups(end)})

    def finished(self) -> Cluster:
        survey, old = self._survey, list(self._new)
        gone = gone_after(survey, survey.predictions(old))
        return Cluster(survey.records, gone, (), list(self._new.values()), old)

    def _judge(self, start: int, end: int, budgets: Collection[str]) -> list[Trouble]:
        groups = [group for group in self._groups(end) if group[0].budgets[0].uid in budgets]
        if not groups:
            return []
        try:
            pace = self._pace(start, end)
        except TooHard:
            text = "room is too tight to show that every replacement finds a node"
            return [self._trouble(start, g, Diagnosis("uncertain", "tight", text)) for g in groups]
        if end - start == 1:
            judged = ((group, pace.judge(group)) for group in groups)
            return [self._trouble(start, g, d) for g, d in judged if d and d.verdict != "paced"]
        unsure = {group[0].budgets[0].uid for group in groups if not pace.counted_safe(group)}
        middle = (start + end) // 2
        first = self._judge(start, middle, unsure)
        unsure -= {trouble.obstacle.budget_uids[0] for trouble in first}
        return first + self._judge(middle, end, unsure)

    def _trouble(self, step: int, group: list[Prediction], diagnosis: Diagnosis) -> Trouble:
        return Trouble(step, obstacle(self._survey.records, group, diagnosis))

    def _pace(self, start: int, end: int) -> Pace:
        survey, done, going = self._survey, self._nodes(0, start), self._nodes(start, end)
        earlier, here = survey.predictions(done), survey.predictions(going)
        self._effort.spend(len(earlier) + len(here))
        ready = [self._new[name] for name in done + self._batches[start][: self._surge]]
        gone = gone_after(survey, earlier + here)
        if end - start == 1:
            cluster = Cluster(survey.records, gone, going, ready, done)
        else:
            later = [
                self._new[name] for name in going[min(self._surge, len(self._batches[start])) :]
            ]
            passing = going + [node.name for node in later]
            cluster = Cluster(survey.records, gone, (), ready + later, done, passing)
        return Pace(survey, cluster, survey.rivals(here, earlier, None), self._effort)

    def _groups(self, end: int) -> list[list[Prediction]]:
        """By open budget, its pods that have been or are being moved before step `end`."""
        groups = eviction.by_budget(self._survey.predictions(self._nodes(0, end)))
        return [group for group in groups if group[0].charged]

    def _nodes(self, start: int, end: int) -> list[str]:
        return [name for batch in self._batches[start:end] for name in batch]
