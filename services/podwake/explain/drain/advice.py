"""Fixes for budgets. None edits an object that a controller owns, since it would undo the edit."""

import json
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from podwake.controllers.disruption import faults, rules
from podwake.controllers.disruption.index import Index
from podwake.explain import format
from podwake.explain.drain import owners
from podwake.explain.placement.records import Records
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget, budget_spec
from podwake.kinds.workload import Workload
from podwake.model import selectors


class Fix(NamedTuple):
    text: str = ""
    command: str = ""
    """A kubectl command that applies it, if one can."""


def manager(budget: Budget) -> str:
    """The object that owns the budget, such as `Cluster db`, or an empty string."""
    owner = budget.owner or next(iter(budget.owners or ()), None)
    return f"{owner.kind} {owner.name}" if owner else ""


def edit(budget: Budget, text: str, **spec: object) -> Fix:
    if owner := manager(budget):
        return Fix(f"{owner} owns the budget: use its own way to move the pods or to relax it")
    patch = json.dumps({"spec": spec}, separators=(",", ":"))
    return Fix(text, _kubectl("patch", budget, "--type=merge", "-p", patch))


def always_allow(budget: Budget, otherwise: str) -> Fix:
    text = "set unhealthyPodEvictionPolicy: AlwaysAllow, which lets only unready pods go"
    fix = edit(budget, text, unhealthyPodEvictionPolicy="AlwaysAllow")
    return fix._replace(text=f"{otherwise}, or {fix.text}")


def let_go(budget: Budget, number: int, healthy: int) -> Fix:
    """Allow that many evictions at once, in a way that needs no owner's scale."""
    keep = max(0, healthy - number)
    text = (
        f"replace {budget_spec(budget)} by minAvailable: {keep}, "
        f"if {format.counted(number, 'pod')} less can be borne"
    )
    return edit(budget, text, minAvailable=keep, maxUnavailable=None)


def for_overlap(budgets: Sequence[Budget]) -> Fix:
    """A broad budget over narrow ones is the usual cause, so the broadest is the one to go."""
    editable = [budget for budget in budgets if not manager(budget)]
    if len(budgets) - len(editable) > 1:
        return Fix(f"have {format.listed([*filter(None, map(manager, budgets))])} keep only one")
    editable.sort(key=lambda one: (-one.expected_pods, -one.disruptions_allowed, one.name))
    going = editable[: len(budgets) - 1]
    names = format.listed([budget.name for budget in going])
    text = f"narrow the selector of {names} to leave these pods out, or delete it"
    return Fix(text, _kubectl("delete", going[0], *(f"pdb/{one.name}" for one in going[1:])))


def for_fault(
    records: Records, index: Index, budget: Budget, fault: faults.Fault, held: int = 1
) -> Fix:
    """`held` is how many of its pods must go."""
    tally = index.tallies[budget.uid]
    pods = [pod for pod in index.pods_of(budget) if pod.active]
    if fault.problem == "no-pods":
        owner = manager(budget)
        return Fix(f"see why {owner} has no pods" if owner else "mend its selector, or delete it")
    if fault.problem == "closed":
        unready = sorted(pod.name for pod in pods if not pod.ready)
        return (
            Fix(f"get {format.listed(unready)} ready")
            if unready
            else find_missing(records, index, budget)
        )
    found = [owners.workload_of(records, pod) for pod in pods]
    workloads = list({one.uid: one for one in found if one}.values())
    if fault.problem in ("broken", "unmanaged") or not all(found) or not found:
        return let_go(budget, held, tally.healthy)
    if fault.problem == "partial" and not workloads[1:] and workloads[0].selector:
        return _widen(budget, workloads[0])
    fixed = isinstance(budget.min_available, int)
    if fixed and not workloads[1:] and _scalable(records, workloads[0]):
        return _scale_up(workloads[0], rules.desired_healthy(budget, 0) + 1)
    text = f"replace {budget_spec(budget)} by maxUnavailable: 1, if one pod less can be borne"
    return edit(budget, text, minAvailable=None, maxUnavailable=1)


def find_missing(records: Records, index: Index, budget: Budget) -> Fix:
    workloads = (owners.workload_of(records, pod) for pod in index.pods_of(budget))
    if workload := next(filter(None, workloads), None):
        asked = f"`podwake why replicas {format.typable(workload)}`"
        return Fix(f"bring back the missing pods of {format.titled(workload)}; {asked} tells why")
    return Fix("bring its missing pods back")


def _widen(budget: Budget, workload: Workload) -> Fix:
    required = workload.selector or ()
    expressions = [{"key": r.key, "operator": r.operator, "values": r.values} for r in required]
    text = (
        f"move the role to a pod elsewhere first, or cover all of {format.titled(workload)}"
        f" ({selectors.render(required)}) with maxUnavailable: 1"
    )
    selector = {"matchLabels": None, "matchExpressions": expressions}
    return edit(budget, text, selector=selector, minAvailable=None, maxUnavailable=1)


def _scalable(records: Records, workload: Workload) -> bool:
    scalers = records.in_namespaces(Autoscaler, [workload.namespace])[workload.namespace]
    targets = {(one.target_kind, one.target_name) for one in scalers.values()}
    return not workload.owner_uid and (workload.kind, workload.name) not in targets


def _scale_up(workload: Workload, replicas: int) -> Fix:
    text = f"scale {format.titled(workload)} up to {replicas}, which keeps {replicas - 1} available"
    return Fix(text, _kubectl("scale", workload, f"--replicas={replicas}"))


def _kubectl(verb: str, thing: Object, *more: str) -> str:
    kind = format.typable(thing).partition("/")[0]
    return shlex.join(["kubectl", "-n", thing.namespace, verb, f"{kind}/{thing.name}", *more])
