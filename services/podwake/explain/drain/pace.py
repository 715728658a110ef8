"""Whether the pods of an open budget can go in turn, wherever the scheduler puts replacements.

A budget that allows `a` evictions halts a drain only if `a` replacements have no node while one of
its pods is still to be evicted. Of its `k` pods, at most `k - a` are then on any node. So a drain
is passed only if such states leave fewer than `a` of its pods at risk of having no node, with all
other moving pods placed as badly as can be. It is `blocked` if it halts even with no other pod in
the way.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

from podwake.explain import format
from podwake.explain.drain import advice, playback
from podwake.explain.drain.advice import Fix
from podwake.explain.drain.obstacle import Diagnosis
from podwake.explain.drain.preemption import Preemption
from podwake.explain.drain.survey import Survey
from podwake.explain.placement import node_rules
from podwake.explain.placement.bound import Bound
from podwake.explain.placement.cluster import UNRECORDED, Cluster, new_node_like
from podwake.explain.placement.demand import ATTACHMENTS, Demand
from podwake.explain.placement.fit import describe
from podwake.explain.placement.rivals import Rival, Rivals
from podwake.explain.placement.search import Effort, Search, TooHard
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.model.eviction import Prediction

_COUNTING = 20
"""What an attempt at counting costs, in steps of a search."""
_AUTOSCALERS = {
    "karpenter.sh/nodepool": "Karpenter",
    "ToBeDeletedByClusterAutoscaler": "the cluster autoscaler",
    "DeletionCandidateOfClusterAutoscaler": "the cluster autoscaler",
}
"""By a label or taint that it puts on nodes."""


class Pace:
    """With `in_turn`, each drained node is empty before a pod of the next is evicted."""

    def __init__(
        self,
        survey: Survey,
        cluster: Cluster,
        rivals: list[Rival],
        effort: Effort,
        in_turn: bool = False,
    ) -> None:
        self._by_turn: dict[int, Rivals] = {}
        self._survey, self._cluster, self._effort = survey, cluster, effort
        self._rivals = Rivals(cluster, rivals, in_turn)
        self._bound = Bound(self._rivals)
        self._preemption = Preemption(self._rivals, self._bound, effort)
        self._own: defaultdict[str, list[Rival]] = defaultdict(list)
        for rival in rivals:
            self._own[rival.budget].append(rival)

    def judge(self, group: Sequence[Prediction]) -> Diagnosis | None:
        """For the pods that a budget counts. None if it does not hold them back at all."""
        budget, pods = group[0].budgets[0], [one.pod for one in group]
        allowed, replacements = budget.disruptions_allowed, self._survey.replacements
        pace = f"it lets {allowed} of these {len(pods)} go at a time"
        relax = advice.let_go(budget, len(pods), budget.current_healthy)
        doubt = ""
        if len(pods) > allowed:
            bare = [pod.name for pod in pods if not replacements.of(pod).made]
            if len(bare) >= allowed:
                text = f"{pace}, and nothing would replace {format.listed(bare)}"
                fix = relax._replace(text=f"start stand-ins on another node first, or {relax.text}")
                return Diagnosis(
                    "blocked" if len(bare) > allowed else "uncertain", "unreplaced", text, fix
                )
            doubt = replacements.may_not_count(pods, budget) or self._unready_node(budget)
            if not doubt and (found := self._placement(budget, len(pods), relax)):
                return found._replace(explanation=f"{pace}, and {found.explanation}")
        if doubt := doubt or self._preempted(budget, len(pods)):
            return Diagnosis("uncertain", "unknown", f"{pace}, but {doubt}", relax)
        text = f"{pace}; the rest go as replacements turn ready"
        return Diagnosis("paced", "paced", text) if len(pods) > allowed else None

    def counted_safe(self, group: Sequence[Prediction]) -> bool:
        """Whether counting alone shows that `judge` would pass it. This needs no exact cluster."""
        budget, pods = group[0].budgets[0], [one.pod for one in group]
        siblings, replacements = len(pods) - budget.disruptions_allowed, self._survey.replacements
        if self._preemption.suspects(self._priority(budget)):
            return False
        return siblings <= 0 or (
            all(replacements.of(pod).made for pod in pods)
            and not replacements.may_not_count(pods, budget)
            and not self._unready_node(budget)
            and all(self._bound.holds(p, {}, budget.uid, siblings) for p in self._demands(budget))
        )

    def _demands(self, budget: Budget) -> list[Demand]:
        return list(dict.fromkeys(rival.pod for rival in self._own[budget.uid] if rival.replaced))

    def _placement(self, budget: Budget, pods: int, relax: Fix) -> Diagnosis | None:
        own, allowed = self._own[budget.uid], budget.disruptions_allowed
        try:
            if not (risk := self._risk(budget, pods)):
                return None
            risk = f"a replacement may find no node, if other pods are placed badly: {risk}"
        except TooHard:
            risk = "room is too tight to show that every replacement finds a node"
        halt = playback.play(self._rivals, own, allowed)
        pod = halt.pod if halt else own[0].pod
        fix = relax._replace(text=f"{self._make_room(pod)}; or {relax.text}")
        if halt is None:
            return Diagnosis("uncertain", "tight", risk, fix)
        text = f"a replacement fits nowhere: {describe(halt.refusals)}"
        if hope := self._hope(budget, halt.pod, halt.refusals):
            return Diagnosis("uncertain", "no-room", f"{text}; {hope}", fix)
        return Diagnosis("blocked", "no-room", text, fix)

    def _risk(self, budget: Budget, pods: int) -> str:
        """Why the nodes refuse a replacement in a state that halts the drain, if there is one."""
        group, allowed = self._own[budget.uid], budget.disruptions_allowed
        replaced = [rival for rival in group if rival.replaced]
        unreplaced = pods - sum(rival.number for rival in replaced)
        # More pods than it allows can lack a node if an unready one recovers meanwhile, or if one
        # returns to a drained node that a plan then deletes.
        exact = budget.current_healthy >= budget.expected_pods
        unplaced = allowed - 1 if exact and not any(r.ignores_cordon for r in group) else pods
        holds = partial(self._bound.holds, budget=budget.uid)
        if not (unsure := [r for r in replaced if not holds(r.pod, {}, siblings=pods - allowed)]):
            return ""

        @cache
        def search(own: Rival, turn: int) -> Search:
            later = sum(rival.number for rival in group if self._turn(rival) > turn)
            pod, siblings = own.during(turn, self._rivals.turns), pods - later - allowed
            return Search(self._during(turn), pod, self._effort, siblings, unplaced)

        for last, node in self._last_to_go(group):
            turn, lost = self._turn(last), unreplaced
            for own in (rival for rival in unsure if self._turn(rival) <= turn):
                self._effort.spend(_COUNTING)
                if holds(own.pod, {node.name: [last.pod]}, siblings=pods - allowed - 1):
                    continue
                if placed := search(own, turn).stranding_with(last, node):
                    lost += own.number - (own == last)
                    # A StatefulSet that keeps an order makes no pod after one that is Pending.
                    if lost >= allowed or not own.certain:
                        return describe(self._rivals.fit(own.pod).refusals(placed))
        return ""

    def _last_to_go(self, group: list[Rival]) -> Iterator[tuple[Rival, Node]]:
        """Each pod that the budget may be refusing when the drain halts, with where it is."""
        for rival in group:
            at_home = rival.home and not rival.ignores_cordon
            for name in [rival.home] if at_home else self._cluster.drained:
                yield rival, self._cluster.nodes[name]

    def _turn(self, rival: Rival) -> int:
        return self._rivals.turns.get(rival.home, 0)

    def _during(self, turn: int) -> Rivals:
        rivals = self._rivals
        if rivals.turns and turn not in self._by_turn:
            self._by_turn[turn] = rivals.changed([r.during(turn, rivals.turns) for r in rivals.all])
        return self._by_turn.get(turn, rivals)

    def _make_room(self, pod: Demand) -> str:
        for name in self._cluster.drained:
            like = new_node_like(self._cluster.nodes[name])
            if not node_rules.refusal(pod.rules, like, cordoned=False):
                return f"add nodes like {name} (--surge N tells whether N are enough)"
        return "loosen what ties the pod to its node"

    def _hope(self, budget: Budget, pod: Demand, refusals: Counter[str]) -> str:
        """What could yet make a place for a pod that has none."""
        cluster, fit = self._cluster, self._rivals.fit(pod)
        if refusals[UNRECORDED] or refusals[f"short of {ATTACHMENTS}"]:
            return "the room on some nodes is not recorded"
        others = [one.pod for one in self._rivals.related(pod) if one.budget != budget.uid]
        if any(map(fit.attracted_by, others)):
            return "the pods that it follows move too"
        if not pod.spec.never_preempts and any(
            other.spec and other.spec.priority < pod.spec.priority
            for node in cluster.eligible(pod.rules, lambda _: True)
            for other in cluster.residents(node)
        ):
            return "the scheduler may preempt pods of lower priority for it"
        for node in cluster.nodes.values():
            for mark in (*node.labels, *(taint.key for taint in node.taints)):
                if mark in _AUTOSCALERS and not node_rules.refusal(
                    pod.rules, new_node_like(node), False
                ):
                    return f"{_AUTOSCALERS[mark]} may add a node"
        return ""

    def _unready_node(self, budget: Budget) -> str:
        for node in self._unready:
            if any(not self._cluster.refusal(pod.rules, node) for pod in self._demands(budget)):
                return f"a replacement may be put on {node.name}, which is not ready"
        return ""

    @cached_property
    def _unready(self) -> list[Node]:
        return [node for node in self._cluster.nodes.values() if not node.ready]

    def _preempted(self, budget: Budget, pods: int) -> str:
        turn = max(map(self._turn, self._own[budget.uid]), default=0)
        # The first evictions are granted before any replacement exists.
        at_once = self._rivals.turns and not turn and pods <= budget.disruptions_allowed
        if at_once or not self._preemption.threatens(self._priority(budget), turn):
            return ""
        return "a pod of higher priority may find no room, and preempt the budget's pods"

    def _priority(self, budget: Budget) -> int:
        return min((rival.pod.spec.priority for rival in self._own[budget.uid]), default=0)
