"""What a drain finds on some nodes. It is read once, however many drains are then judged."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from podwake.controllers.disruption.index import Index
from podwake.errors import Denied
from podwake.explain.answer import QueryContext
from podwake.explain.drain import eviction, flags, owners
from podwake.explain.drain.replacement import Replacements
from podwake.explain.placement.demand import demand
from podwake.explain.placement.fit import pods_wanted_by
from podwake.explain.placement.records import Records
from podwake.explain.placement.rivals import Rival
from podwake.explain.recorded import why_not_recorded
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.audit import RefusedEvictions
from podwake.model.eviction import EVICTED, Prediction
from podwake.model.past import FOREVER, Where

_REFUSALS_SINCE = 86400


def require_all_pods(records: Records) -> None:
    if not records.past.sees(Pod):
        raise Denied("a drain's answer needs permission to list pods in every namespace")


def pods_on(records: Records, nodes: Collection[str]) -> list[Pod]:
    require_all_pods(records)
    records.read_pods_on(nodes)
    return [pod for node in nodes for pod in records.pods_on(node)]


class Survey:
    def __init__(
        self, context: QueryContext, records: Records, pods: Iterable[Pod], given: flags.Flags
    ) -> None:
        self.records, self.flags = records, given
        self.now = context.now if records.at == FOREVER else records.at
        present = sorted(pods, key=lambda pod: (pod.namespace, pod.name))
        orphans = self._orphans(context, present)
        self.needs: defaultdict[str, list[tuple[str, Pod]]] = defaultdict(list)
        """By node, each flag that kubectl wants, with a pod that it wants it for."""
        self._taken = []
        for pod in present:
            treatment = flags.treatment(pod, given, orphans, self.now)
            self.needs[pod.node] += [(flag, pod) for flag in treatment.needs]
            if treatment.taken:
                self._taken.append(pod)
        if given.disable_eviction:
            found = [Prediction(pod, (), EVICTED, "it is deleted instead") for pod in self._taken]
        else:
            found = eviction.predict_all(records, self._taken)
        self.on: defaultdict[str, list[Prediction]] = defaultdict(list)
        for one in found:
            self.on[one.pod.node].append(one)

    def predictions(self, nodes: Iterable[str]) -> list[Prediction]:
        return [one for node in nodes for one in self.on[node]]

    @cached_property
    def replacements(self) -> Replacements:
        return Replacements(self.records, self._taken + self._unscheduled)

    @cached_property
    def closed(self) -> Index:
        """The budgets that refuse a pod, with their pods, which tell why."""
        refused = (p for on in self.on.values() for p in on if p.status != EVICTED)
        budgets = {budget.uid: budget for one in refused for budget in one.budgets}
        return owners.indexed(self.records, budgets.values())

    @cached_property
    def refusals(self) -> dict[tuple[str, str], list[RefusedEvictions]]:
        """The last day's audited evictions that failed, by the pod's namespace and name."""
        where = Where(Pod, {pod.namespace for pod in self._taken})
        found = defaultdict(list)
        for one in self.records.past.refused_evictions(where, self.now - _REFUSALS_SINCE, self.now):
            found[one.namespace, one.name].append(one)
        return dict(found)

    def rivals(
        self,
        here: Iterable[Prediction],
        earlier: Iterable[Prediction],
        paced: Collection[str] | None,
    ) -> list[Rival]:
        """The pods being drained, those that earlier drains moved, and those waiting for a node.

        Only the pods of the `paced` budgets linger. With None, any may.
        """
        found = Counter[Rival]()
        for predictions, at_home in (here, True), (earlier, False):
            for pod, budgets, _, _, charged in predictions:
                new, made, _, certain = self.replacements.of(pod)
                budget = budgets[0].uid if charged else ""
                lingers = not at_home or paced is None or budget in paced
                # Other controllers have already replaced a pod that is terminating.
                due = pod.active or (pod.terminating and pod.owner_kind == STATEFUL_SET)
                if new and due and (made or (lingers and at_home)):
                    home = pod.node if at_home else ""
                    found[Rival(new, 1, home, budget, lingers, made, certain)] += 1
        found.update(self._pending)
        return [rival._replace(number=number) for rival, number in found.items()]

    def read_related(self, predictions: Iterable[Prediction]) -> None:
        """Read at once all the pods that the rules of these pods' replacements refer to."""
        demands = {self.replacements.of(one.pod).pod for one in predictions}
        self.records.read_pods_matching(w for one in demands if one for w in pods_wanted_by(one))

    @cached_property
    def _unscheduled(self) -> list[Pod]:
        return [pod for pod in self.records.pods_on("") if pod.active]

    @cached_property
    def _pending(self) -> Counter[Rival]:
        """The pods that have no node, and those that a StatefulSet will make once they have."""
        found = Counter[Rival]()
        for pod in self._unscheduled:
            if own := self.replacements.of(pod).pod:
                found[Rival(own, 1, "", "", False, nominated=pod.nominated_node)] += 1
                owner = owners.owner_of(self.records, pod)
                if owner and owners.keeps_order(owner):
                    without_volumes = demand(own.namespace, own.labels, own.spec)
                    behind = owner.replicas - owner.ready_replicas - 1
                    found[Rival(without_volumes, 1, "", "", False)] += behind
        return +found

    def _orphans(self, context: QueryContext, pods: list[Pod]) -> set[str]:
        daemons = [pod for pod in pods if flags.of_daemon_set(pod)]
        if not daemons or why_not_recorded(context, DaemonSet.kind, self.now):
            return set()
        known = self.records.in_namespaces(DaemonSet, {pod.namespace for pod in daemons})
        return {pod.uid for pod in daemons if pod.owner_name not in known[pod.namespace]}
