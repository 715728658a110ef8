"""Judges one drain. The CLI, the board and a node's page all get their verdict from here."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Coverage, Fact
from podwake.explain.drain import eviction, pods, refusal
from podwake.explain.drain.obstacle import VERDICTS, Obstacle, Verdict, obstacle, worst
from podwake.explain.drain.pace import Pace
from podwake.explain.drain.survey import Survey
from podwake.explain.placement.cluster import Cluster, new_node_like
from podwake.explain.placement.search import Effort
from podwake.explain.pod import stuck
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.eviction import Prediction

EFFORT = 300_000


class Assessment(NamedTuple):
    obstacles: list[Obstacle]
    """The worst first."""
    hangs: list[Fact]
    doubts: list[Fact]
    needs: dict[str, list[str]]
    missing: list[str]
    """The flags in `needs` that were not given."""
    stale: bool

    @property
    def verdict(self) -> Verdict:
        found = [one.verdict for one in self.obstacles]
        if self.hangs or self.missing:
            found.append("blocked")
        return "uncertain" if self.stale else worst([*found, "uncertain"] if self.doubts else found)

    @property
    def outcome(self) -> str:
        """Continues a subject such as `A drain of n1`."""
        verdict = self.verdict
        alike = [one for one in self.obstacles if one.verdict == verdict]
        names = format.listed([f"{one.namespace}/{b}" for one in alike for b in one.budgets])
        flags = f", given {' '.join(self.needs)}" if self.needs else ""
        if self.stale:
            return "may or may not go through: podwake cannot tell, as history is incomplete"
        if self.missing:
            return f"would be refused by kubectl, for want of {' '.join(self.missing)}"
        if verdict == "uncertain":
            why = f"{names}: {alike[0].explanation}" if alike else self.doubts[0].text
            return f"may or may not go through: podwake cannot tell; {why}"
        if verdict == "blocked" and not alike:
            return f"would hang: {self.hangs[0].text}"
        return {
            "clear": f"would go through at once{flags}",
            "paced": f"would go through, at the pace that {names} allows{flags}",
            "waiting": f"is refused for now by {names}, and waiting should help",
            "blocked": f"is blocked by {names}, and waiting will not help",
        }[verdict]


def assess(
    survey: Survey, nodes: Collection[str], coverage: Coverage, effort: Effort, surge: int = 0
) -> Assessment:
    """A drain of these nodes in turn, all cordoned at the start, after `surge` were added."""
    after = cache(lambda: drained(survey, nodes, surge))
    predictions = survey.predictions(nodes)
    counted = [group for group in eviction.by_budget(predictions) if group[0].charged]
    paced = {
        g[0].budgets[0].uid: g for g in counted if len(g) > g[0].budgets[0].disruptions_allowed
    }
    # kubectl evicts a node's pods together, but takes the nodes in turn.
    in_turn = len(nodes) > 1
    obstacles = []
    if groups := counted if in_turn else list(paced.values()):
        survey.read_related(one for group in groups for one in group)
        rivals = survey.rivals(predictions, (), None if in_turn else paced)
        # A pod that is already terminating does not wait for its node's turn.
        in_order = in_turn and not any(one.pod.terminating for one in predictions)
        pace = Pace(survey, after(), rivals, effort, in_order)
        obstacles = [obstacle(survey.records, g, d) for g in groups if (d := pace.judge(g))]
    return completed(survey, nodes, coverage, obstacles, after)


def completed(
    survey: Survey,
    nodes: Collection[str],
    coverage: Coverage,
    paced: Sequence[Obstacle],
    after: Callable[[], Cluster],
) -> Assessment:
    """Adds all other obstacles to the `paced` ones. `after` is the cluster after the drain."""
    predictions = survey.predictions(nodes)
    taken = [one.pod for one in predictions]
    refused = [group for group in eviction.by_budget(predictions) if not group[0].charged]

    def may_start(pod: Pod) -> bool:
        return pods.may_find_node(survey, after(), pod, predictions)

    obstacles = [
        obstacle(survey.records, group, refusal.diagnose(survey, group, may_start))
        for group in refused
    ]
    obstacles = sorted([*obstacles, *paced], key=lambda one: VERDICTS.index(one.verdict))
    needs = pods.needed_flags(survey, nodes)
    return Assessment(
        obstacles,
        pods.hangs(survey, taken),
        list(pods.doubts(survey, taken, placing=bool(paced))),
        needs,
        [flag for flag in needs if flag not in survey.flags.consents],
        incomplete(coverage),
    )


def incomplete(coverage: Coverage) -> bool:
    return coverage.stale or bool(coverage.gaps)


def drained(survey: Survey, nodes: Collection[str], surge: int) -> Cluster:
    names, records = list(nodes), survey.records
    added = [new_node_like(records.nodes[names[n % len(names)]], n + 1) for n in range(surge)]
    return Cluster(records, gone_after(survey, survey.predictions(nodes)), nodes, added)


def gone_after(survey: Survey, evicted: Sequence[Prediction]) -> Callable[[Pod], bool]:
    """Which pods will not stay: the evicted, and those that a live kubelet is already ending."""
    uids, nodes = {one.pod.uid for one in evicted}, survey.records.nodes

    def ending(pod: Pod) -> bool:
        # A StatefulSet has yet to make the pod's replacement, which will need the room again.
        return pod.owner_kind != STATEFUL_SET and not stuck.dead(nodes.get(pod.node))

    return lambda pod: pod.uid in uids or (pod.terminating and ending(pod))
